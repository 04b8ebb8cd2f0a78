"""Turns a CreateHyperParameterTuningJob request into a TuningJob."""

import math
import secrets
import sys
from typing import Any

from trainshed.controllers.tuning.state import (
    CategoricalRange,
    NumericRange,
    TrainingJobDefinition,
    TuningJob,
)
from trainshed.core.errors import BadRequest
from trainshed.core.spec import JobKind
from trainshed.job_kinds.requests import refuse_repeats
from trainshed.job_kinds.training.xgboost_metrics import is_predefined
from trainshed.store.resources import ResourceStore

MAX_TRIALS = 10_000
LOGARITHMIC_RATIO = 100  # Auto picks that scale for a range this wide
_NOT_FOR_TRAINING = ("DefinitionName", "TuningObjective", "HyperParameterRanges")


def to_tuning_job(request: dict[str, Any], resources: ResourceStore) -> TuningJob:
    """Returns a new tuning job's state, or raises BadRequest if its search can't work."""
    config = request["HyperParameterTuningJobConfig"]
    limits, criteria = config["ResourceLimits"], config.get("TuningJobCompletionCriteria", {})
    if (
        "Autotune" in request
        or criteria.get("ConvergenceDetected", {}).get("CompleteOnConvergence") == "Enabled"
    ):
        raise BadRequest(
            "Autotune and CompleteOnConvergence are not supported. Give the ranges and the limits."
        )
    if ("TrainingJobDefinition" in request) == ("TrainingJobDefinitions" in request):
        raise BadRequest("Give one of TrainingJobDefinition and TrainingJobDefinitions.")
    given = request.get("TrainingJobDefinitions") or [request["TrainingJobDefinition"]]
    definitions = [_definition(each, config) for each in given]
    if len({definition.maximize for definition in definitions}) > 1:
        raise BadRequest("The objectives of all TrainingJobDefinitions must have the same Type.")
    stops_early = config.get("TrainingJobEarlyStoppingType") == "Auto"
    if stops_early and config["Strategy"] == "Hyperband":
        raise BadRequest(
            "Hyperband stops trials by itself, so TrainingJobEarlyStoppingType must be Off."
        )
    bounds = config.get("StrategyConfig", {}).get("HyperbandStrategyConfig", {})
    if bounds.get("MinResource", 1) > bounds.get("MaxResource", math.inf):
        raise BadRequest("MinResource must not be above MaxResource.")
    tuning_job = TuningJob(
        strategy=config["Strategy"],
        definitions=definitions,
        budget=_budget(config, definitions),
        parallel=limits["MaxParallelTrainingJobs"],
        seed=config.get("RandomSeed", secrets.randbits(32)),
        stops_early=stops_early,
        resources=(bounds.get("MinResource", 1), bounds.get("MaxResource")),
        max_seconds=limits.get("MaxRuntimeInSeconds"),
        target=criteria.get("TargetObjectiveMetricValue"),
        patience=criteria.get("BestObjectiveNotImproving", {}).get(
            "MaxNumberOfTrainingJobsNotImproving"
        ),
    )
    if warm := request.get("WarmStartConfig"):
        tuning_job.counts_inherited = warm["WarmStartType"] == "IdenticalDataAndAlgorithm"
        for parent in warm["ParentHyperParameterTuningJobs"]:
            _inherit(tuning_job, parent.get("HyperParameterTuningJobName", ""), resources)
    return tuning_job


def _inherit(tuning_job: TuningJob, name: str, resources: ResourceStore) -> None:
    """Adds the successful trials of a warm start's parent to the tuning job."""
    parent = resources.get(JobKind.TUNING, name)
    theirs, ours = parent.state_as(TuningJob), tuning_job.definitions[0]
    if not parent.ended:
        raise BadRequest(
            f"WarmStartConfig: {name} is {parent.status}, and a parent must have ended."
        )
    definitions = (*theirs.definitions, *tuning_job.definitions)
    if len({(each.metric, each.maximize) for each in definitions}) > 1:
        raise BadRequest(f"WarmStartConfig: {name} has another objective than {ours.metric}.")
    tuning_job.inherited += theirs.ranked(theirs.trials)


def _budget(config: dict[str, Any], definitions: list[TrainingJobDefinition]) -> int:
    """Returns the number of trials to run, which for a grid is at most its size."""
    budget = config["ResourceLimits"].get("MaxNumberOfTrainingJobs")
    if config["Strategy"] == "Grid":
        if (size := sum(each.grid_size() for each in definitions)) == math.inf:
            raise BadRequest("The Grid strategy takes only categorical ranges.")
        if size > sys.maxsize:
            raise BadRequest(f"The grid has more than {sys.maxsize:,} points. Use Random.")
        budget = min(budget or size, size)
    if not budget or budget > MAX_TRIALS:
        raise BadRequest(f"MaxNumberOfTrainingJobs must be from 1 to {MAX_TRIALS:,}.")
    return int(budget)


def _definition(given: dict[str, Any], config: dict[str, Any]) -> TrainingJobDefinition:
    objective = given.get("TuningObjective") or config.get("HyperParameterTuningJobObjective")
    algorithm = given["AlgorithmSpecification"]
    defined = [each["Name"] for each in algorithm.get("MetricDefinitions", [])]
    if not objective or not (
        objective["MetricName"] in defined
        or is_predefined(algorithm.get("TrainingImage", ""), objective["MetricName"])
    ):
        raise BadRequest(
            "A metric is required for this hyperparameter tuning job objective. Name it in "
            f"metric_definitions, which has: {', '.join(defined) or 'nothing'}."
        )
    listed = given.get("HyperParameterRanges") or config.get("ParameterRanges", {})
    ranges = [(each["Name"], _range(kind, each)) for kind, some in listed.items() for each in some]
    refuse_repeats(
        "ParameterRanges and StaticHyperParameters",
        [*(name for name, _ in ranges), *given.get("StaticHyperParameters", {})],
    )
    if not ranges:
        raise BadRequest("ParameterRanges must have at least one range.")
    request = {key: value for key, value in given.items() if key not in _NOT_FOR_TRAINING}
    request["HyperParameters"] = request.pop("StaticHyperParameters", {})
    if resources := request.pop("HyperParameterTuningResourceConfig", None):
        first = resources.get("InstanceConfigs", [{}])[0]  # the others are for when AWS lacks it
        others = ("InstanceConfigs", "AllocationStrategy")
        request["ResourceConfig"] = {k: v for k, v in resources.items() if k not in others} | first
    return TrainingJobDefinition(
        given.get("DefinitionName"),
        objective["MetricName"],
        objective["Type"] == "Maximize",
        dict(ranges),
        request,
    )


def _range(kind: str, given: dict[str, Any]) -> NumericRange | CategoricalRange:
    field, whole = f"ParameterRanges, {given['Name']}", kind.startswith("Integer")
    if kind == "AutoParameters":
        raise BadRequest(f"{field}: AutoParameters are not supported. Give its range.")
    if "Values" in given:
        return CategoricalRange(list(dict.fromkeys(given["Values"])))
    try:
        low, high = ((int if whole else float)(given[end]) for end in ("MinValue", "MaxValue"))
    except ValueError:
        raise BadRequest(f"{field}: its ends must be {'whole ' * whole}numbers.") from None
    scale = given.get("ScalingType", "Auto")
    if scale == "Auto":
        scale = "Logarithmic" if low > 0 and high >= LOGARITHMIC_RATIO * low else "Linear"
    if not -1e300 < low <= high < 1e300:
        raise BadRequest(f"{field}: MinValue must not be above MaxValue, and both must be finite.")
    if scale == "Logarithmic" and low <= 0:
        raise BadRequest(f"{field}: a Logarithmic range must lie above 0.")
    if scale == "ReverseLogarithmic" and (whole or low < 0 or high >= 1):
        raise BadRequest(
            f"{field}: a ReverseLogarithmic range must be continuous, from 0 up to but not 1."
        )
    return NumericRange(low, high, scale, whole)
