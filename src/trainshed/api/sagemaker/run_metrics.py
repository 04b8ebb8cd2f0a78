"""The sagemaker-metrics service: the series of runs and jobs."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable

from trainshed.api.sagemaker.router import is_dry_run, operation
from trainshed.app import App
from trainshed.aws_protocol.service import METRICS, Reply, Request, Service
from trainshed.resources.experiments import COMPONENT
from trainshed.store.lineage import Logged

_STEPS = "IterationNumber"
_PERIODS_MS = {"OneMinute": 60_000, "FiveMinute": 300_000, "OneHour": 3_600_000}
_STATISTICS: dict[str, Callable[[list[float]], float]] = {
    "Min": min,
    "Max": max,
    "Avg": statistics.mean,
    "Count": len,
    "StdDev": lambda values: statistics.stdev(values) if values[1:] else 0,
    "Last": lambda values: values[-1],
}

service: Service[App] = Service(METRICS)


@operation("BatchPutMetrics", for_jobs=True, of=service)
def batch_put_metrics(request: Request, app: App) -> Reply:
    component = app.experiments.get(COMPONENT, request["TrialComponentName"])
    points = [
        Logged(each["MetricName"], each["Timestamp"].timestamp(), each.get("Step"), each["Value"])
        for each in request["MetricData"]
    ]
    if not is_dry_run(request, app):
        finite = [point for point in points if math.isfinite(point.value)]
        app.experiments.lineage.log(component.ref, finite)
    return {
        "Errors": [
            {"Code": "VALIDATION_ERROR", "MetricIndex": index}
            for index, point in enumerate(points)
            if not math.isfinite(point.value)
        ]
        or None
    }


@operation("BatchGetMetrics", for_jobs=True, of=service)
def batch_get_metrics(request: Request, app: App) -> Reply:
    return {"MetricQueryResults": [_result(query, app) for query in request["MetricQueries"]]}


def _result(query: Reply, app: App) -> Reply:
    arn, by_step = query["ResourceArn"], query["XAxisType"] == _STEPS
    if by_step != (query["Period"] == _STEPS):
        return _refusal(f"XAxisType and Period must both be {_STEPS}, or neither.")
    experiments = app.experiments
    is_component = f":{COMPONENT}/" in arn
    component = experiments.find(COMPONENT, arn) if is_component else experiments.component_of(arn)
    if component is None:
        return _refusal(f"{arn} is neither a trial component nor a job that has one.")
    groups: dict[int, list[float]] = defaultdict(list)
    period = _PERIODS_MS.get(query["Period"], 1)
    for point in experiments.points(component, query["MetricName"]):
        x = point.step if by_step else int(point.at * 1000)
        if x is not None and query.get("Start", -math.inf) <= x <= query.get("End", math.inf):
            groups[x - x % period].append(point.value)
    axis, statistic = sorted(groups), _STATISTICS[query["MetricStat"]]
    return {
        "Status": "Complete",
        "XAxisValues": axis,
        "MetricValues": [float(statistic(groups[x])) for x in axis],
    }


def _refusal(message: str) -> Reply:
    return {"Status": "ValidationError", "Message": message, "XAxisValues": [], "MetricValues": []}
