"""Cross-validation, which `_kfold` asks for: a model for each fold, served as an ensemble."""

from importlib import import_module

from . import checkpoints, metrics
from .reporting import UserError, info
from .rows import numpy
from .training import Training, print_scores

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from threading import Event
    from typing import Any

    from .hyperparameters import Hyperparameters


def cross_validate(
    settings: "Hyperparameters", matrix: "Any", folder: "str | None", output: str, stopping: "Event"
) -> "Iterator[Training]":
    """Trains and yields each fold, then saves every row's held-out prediction in `output`."""
    labels = matrix.get_label()
    scores = []
    info(
        f"Run {settings.repeats}-round of {settings.folds}-fold cross validation with "
        f"{len(labels)} rows"
    )
    total = None
    for fold, (kept, held) in enumerate(_splits(settings, labels)):
        info(f"Train cross validation fold {fold + 1}")
        data = {"train": matrix.slice(kept.tolist()), "validation": matrix.slice(held.tolist())}
        training = Training(settings, data, folder and f"{folder}/model-{fold}")
        scores.append(training.run(stopping))
        yield training
        if stopping.is_set():
            return
        predictions = _scores(training.booster, data["validation"], settings)
        if total is None:
            total = numpy.zeros((len(labels), *predictions.shape[1:]))
        total[held] += predictions / settings.repeats
    info("The overall metrics of cross validation")
    print_scores(settings.rounds, {n: numpy.mean([each[n] for each in scores]) for n in scores[0]})
    _save_predictions(f"{output}/predictions.csv", labels, total, settings)


def _splits(settings: "Hyperparameters", labels: "Any") -> "Any":
    """Lists each fold's training and validation row numbers."""
    selection = import_module("sklearn.model_selection")
    kind = selection.RepeatedStratifiedKFold if settings.classifies else selection.RepeatedKFold
    seed = settings.parameters.get("seed", 0) % 2**32
    splitter = kind(n_splits=settings.folds, n_repeats=settings.repeats, random_state=seed)
    try:
        if settings.objective.startswith("rank:"):
            raise ValueError("folds would split the queries of a ranking")
        return list(splitter.split(labels, labels))
    except ValueError as error:
        problem = f"Hyperparameter _kfold: {str(error).split('. ')[0].rstrip('.')}"
        raise UserError(problem, "Lower it, or remove it") from None


def _scores(booster: "Any", matrix: "Any", settings: "Hyperparameters") -> "Any":
    """Returns predictions in a form that can be averaged.

    For multi:softmax, each predicted class becomes a one-hot vote.
    """
    limit = getattr(booster, "best_ntree_limit", 0)
    predictions = booster.predict(matrix, **({"ntree_limit": limit} if limit else {}))
    if settings.objective == "multi:softmax":
        return numpy.eye(settings.parameters["num_class"])[predictions.astype(int)]
    return predictions


def _save_predictions(path: str, labels: "Any", scores: "Any", settings: "Hyperparameters") -> None:
    columns = [labels, scores]
    if settings.classifies:
        classes = metrics.predicted_classes(scores, settings.objective)
        columns = [labels, scores.max(axis=1) if scores.ndim > 1 else scores, classes]
    lines = (",".join(f"{value:f}" for value in row) + "\n" for row in zip(*columns))
    checkpoints.write_atomically(path, "".join(lines).encode())
