"""Runs the algorithm, as `python -m _trainshed.xgboost_algorithm` with the SM_* variables set."""

import json
import os
import signal
import sys
import tempfile
import threading
import warnings

from . import channels, checkpoints, checks
from .hyperparameters import Hyperparameters
from .inputs import Inputs
from .launch import PROBLEM_FILE
from .reporting import UserError, info, notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MODEL = "xgboost-model"


def main() -> None:
    job = json.loads(os.environ["SM_TRAINING_ENV"])
    # scikit-learn would warn, in each early round, that a class is never predicted.
    warnings.filterwarnings("ignore", module="sklearn")
    info("Running XGBoost Sagemaker in algorithm mode")
    try:
        with open(f"{job['input_config_dir']}/hyperparameters.json") as file:
            settings = Hyperparameters(json.load(file))
        data = _load(job, settings)
        if data:
            _train(job, settings, data)
    except UserError as error:
        with open(f"{job['output_dir']}/{PROBLEM_FILE}", "w") as file:
            json.dump(error.problem, file)
        sys.exit(1)


def _load(job: "dict[str, Any]", settings: Hyperparameters) -> "dict[str, Any]":
    """Reads and checks the data, and returns a DMatrix for each channel.

    Any host but the first sends its files to the first instead, and returns nothing.
    """
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(job, scratch)
        validates = "validation" in job["input_data_config"] or settings.folds
        if settings.tuned_data == "validation" and not validates:
            raise UserError(
                'Built-in XGBoost needs the channel "validation" for the tuning objective '
                f"validation:{settings.metrics[-1]}",
                'Add it, as in fit({"train": ..., "validation": ...})',
            )
        if not inputs.is_first_host:
            inputs.send_shards()
            return {}
        rows = inputs.read(settings.weighted)
    everything = [part for parts in rows.values() for part in parts]
    checks.check(everything, settings)
    width = max(part.features.shape[1] for part in everything)
    if settings.folds:
        rows = {"train": everything}
    data = {name: channels.to_matrix(parts, width) for name, parts in rows.items()}
    for name, matrix in data.items():
        info(f"{name.title()} matrix has {matrix.num_row()} rows and {matrix.num_col()} columns")
        if settings.objective == "survival:aft":  # no format has room for an interval
            for bound in ("label_lower_bound", "label_upper_bound"):
                matrix.set_float_info(bound, matrix.get_label())
    return data


def _train(job: "dict[str, Any]", settings: Hyperparameters, data: "dict[str, Any]") -> None:
    """Trains the model, or one for each fold, and saves it in the model folder."""
    # XGBoost is slow to import, and a mistake in the settings or the data needn't wait for it.
    from .folds import cross_validate
    from .training import Training, explain, xgboost

    stopping = threading.Event()
    folder = os.environ.get("TRAINSHED_CHECKPOINTS")
    # Without a sandbox, the job's /opt/ml is under some other folder, so add that prefix.
    folder = folder and job["model_dir"][: -len("/opt/ml/model")] + folder
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    if settings.wants_dask:
        notice("use_dask_gpu_training has no effect: one process trains, on one GPU at most.")

    def save_model(training: Training, name: str) -> None:
        if training.has_model and (settings.saves_when_stopped or not stopping.is_set()):
            checkpoints.write_atomically(f"{job['model_dir']}/{name}", training.model())

    try:
        if settings.folds:
            output = job["output_data_dir"]
            folds = cross_validate(settings, data["train"], folder, output, stopping)
            for number, fold in enumerate(folds):
                save_model(fold, f"{MODEL}-{number}")
        else:
            info("Single node training.")
            training = Training(settings, data, folder)
            training.run(stopping)
            save_model(training, MODEL)
    except xgboost.core.XGBoostError as error:
        raise explain(error) or error from None


main()
