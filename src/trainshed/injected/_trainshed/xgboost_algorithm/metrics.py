"""The metrics that eval_metric may name, and those that AWS's image adds to XGBoost's own."""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OWN = (
    *("auc", "aucpr", "map", "ndcg", "error", "logloss", "merror", "mlogloss"),
    *("rmse", "rmsle", "mae", "mape", "mphe", "poisson-nloglik", "tweedie-nloglik"),
    *("gamma-nloglik", "gamma-deviance", "cox-nloglik", "aft-nloglik"),
    "interval-regression-accuracy",
)
WITH_THRESHOLD = ("error", "map", "ndcg", "tweedie-nloglik")
# How scikit-learn computes each: its function, and how that averages over the classes.
_OF_CLASSES = {
    "accuracy": ("accuracy_score", None),
    "balanced_accuracy": ("balanced_accuracy_score", None),
    "f1": ("f1_score", "macro"),
    "f1_binary": ("f1_score", "binary"),
    "f1_macro": ("f1_score", "macro"),
    "precision": ("precision_score", "binary"),
    "precision_macro": ("precision_score", "macro"),
    "precision_micro": ("precision_score", "micro"),
    "recall": ("recall_score", "binary"),
    "recall_macro": ("recall_score", "macro"),
    "recall_micro": ("recall_score", "micro"),
}
_OF_VALUES = {"mse": "mean_squared_error", "r2": "r2_score"}
ADDED = (*_OF_CLASSES, *_OF_VALUES)
TWO_CLASSES_ONLY = tuple(name for name, how in _OF_CLASSES.items() if how[1] == "binary")
_RISING = ("auc", "aucpr", "map", "ndcg", "r2", "interval-regression-accuracy", *_OF_CLASSES)


def higher_is_better(name: str) -> bool:
    return name.partition("@")[0] in _RISING


def added_score(name: str, booster: "Any", matrix: "Any", objective: str) -> float:
    """Computes, with scikit-learn, one of the metrics that XGBoost lacks."""
    scoring = import_module("sklearn.metrics")
    labels = matrix.get_label()
    if name in _OF_VALUES:
        return float(getattr(scoring, _OF_VALUES[name])(labels, booster.predict(matrix)))
    function, average = _OF_CLASSES[name]
    options = {"average": average} if average else {}
    classes = predicted_classes(booster.predict(matrix), objective)
    return float(getattr(scoring, function)(labels, classes, **options))


def predicted_classes(predictions: "Any", objective: str) -> "Any":
    if predictions.ndim > 1:
        return predictions.argmax(axis=1)
    if objective == "multi:softmax":
        return predictions.astype(int)
    return (predictions > (0 if objective == "binary:logitraw" else 0.5)).astype(int)
