"""Jobs side by side: their curves, and the settings in which they differ."""

from collections.abc import Iterator
from typing import Any

from starlette.responses import Response

from trainshed.console import series
from trainshed.console.auth import Refusal
from trainshed.console.context import PageContext

MOST_JOBS = 8  # as many as there are colours
# These differ between any two jobs.
_INCIDENTAL = ("TrainingJobName", "sagemaker_job_name", "sagemaker_submit_directory")
_SHORTER = {
    "HyperParameters": "",
    "ResourceConfig": "",
    "AlgorithmSpecification": "",
    "InputDataConfig": "channel",
}


def compare(context: PageContext) -> Response:
    """Shows the chosen jobs' metrics together, and the settings in which they differ."""
    names = list(dict.fromkeys(context.request.query_params.getlist("job")))
    if not 2 <= len(names) <= MOST_JOBS:
        raise Refusal(400, "Nothing to compare", f"Tick from 2 to {MOST_JOBS} jobs in the list.")
    jobs = [context.job(name) for name in names]
    settings = [dict(_flattened(job.request, [])) for job in jobs]
    rows = {key: [each.get(key) for each in settings] for key in sorted(set().union(*settings))}
    metrics = sorted({name for job in jobs for name in job.state.final_metrics})
    charts = [
        series.metric_chart(
            name,
            {job.spec.name: series.metric_by_report(context.app.store, job, name) for job in jobs},
        )
        for name in metrics
    ]
    differing = {key: values for key, values in rows.items() if len(set(values)) > 1}
    values = {"metrics": metrics, "charts": charts, "same": len(rows) - len(differing)}
    return context.render("compare.html", jobs=jobs, differing=differing, **values)


def _flattened(value: Any, path: list[str]) -> Iterator[tuple[str, str]]:
    """Yields a request's settings as pairs of a short dotted name and a value."""
    if isinstance(value, dict):
        for key in value.keys() - set(_INCIDENTAL):
            yield from _flattened(value[key], [*path, key if path else _SHORTER.get(key, str(key))])
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for number, each in enumerate(value):
            name = each.get("ChannelName") or each.get("Name") or each.get("Key") or str(number)
            yield from _flattened(each, [*path, name])
    else:
        parts = (part for part in path if part and not part.endswith("DataSource"))
        yield ".".join(parts), str(value)
