"""Lists the metrics that AWS defines for its XGBoost images, with or without a script."""

import re
from collections.abc import Mapping

from trainshed.core.spec import MetricDefinition
from trainshed.runtimes.image_uri import parse_image

_NAME = re.compile(r"(train|validation):([\w@.-]+)")
# What XGBoost reports for an objective that starts so, in one release or another.
_DEFAULTS = {
    "binary:": ("logloss", "error", "auc"),
    "multi:": ("mlogloss", "merror"),
    "rank:": ("map", "ndcg"),
    "count:": ("poisson-nloglik",),
    "reg:gamma": ("gamma-nloglik", "gamma-deviance"),
    "reg:tweedie": ("tweedie-nloglik",),
    "reg:squaredlogerror": ("rmsle",),
    "reg:pseudohubererror": ("mphe",),
    "reg:absoluteerror": ("mae",),
    "survival:": ("cox-nloglik", "aft-nloglik"),
    "": ("rmse",),
}


def is_predefined(image: str, metric: str) -> bool:
    """Says whether the image reports a metric of this name without a definition."""
    return parse_image(image).framework == "xgboost" and bool(_NAME.fullmatch(metric))


def predefined(
    image: str, hyperparameters: Mapping[str, str], has_script: bool
) -> list[MetricDefinition]:
    """Returns only the metrics that the job is likely to print: each regex reads every line."""
    if parse_image(image).framework != "xgboost":
        return []
    asked, tuned, objective = (
        hyperparameters.get(name, "").strip('" ')
        for name in ("eval_metric", "_tuning_objective_metric", "objective")
    )
    usual = next(names for start, names in _DEFAULTS.items() if objective.startswith(start))
    metrics = [
        *map(str.strip, asked.split(",")),
        tuned.partition(":")[2],
        *(usual if objective or not has_script else ()),
    ]
    names = (f"{data}:{m}" for m in dict.fromkeys(metrics) for data in ("train", "validation"))
    return [_definition(name) for name in names if _NAME.fullmatch(name)]


def _definition(name: str) -> MetricDefinition:
    # XGBoost adds its own setting to some names, as in tweedie-nloglik@1.5.
    setting = r"(?:@[\d.]+)?" if name.endswith(("tweedie-nloglik", "ndcg")) else ""
    printed = re.escape(name.replace(":", "-"))
    return MetricDefinition(name, rf"(?:#011|\t){printed}{setting}:([^#\s]+)")
