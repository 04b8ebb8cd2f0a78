"""`/healthz` and `/metrics`. They need no key, so they give numbers and no names."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Match, Route
from starlette.types import Scope

from trainshed.backends.cluster.backend import ClusterBackend
from trainshed.backends.cluster.overview import overview
from trainshed.core.errors import UserError
from trainshed.core.job import SecondaryStatus, Status
from trainshed.store.job_search import JobQuery
from trainshed.store.jobs import JobStore

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric


class _Unsigned(Route):
    """Matches only unsigned requests, because an S3 bucket may have the same name as the path."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        authorization = dict(scope.get("headers", ())).get(b"authorization", b"")
        signed = authorization.startswith(b"AWS") or b"Signature=" in scope.get("query_string", b"")
        return (Match.NONE, {}) if signed else super().matches(scope)


def monitoring_routes(jobs: JobStore, cluster: ClusterBackend | None) -> list[Route]:
    def health(request: Request) -> Response:
        jobs.exists("")  # the database answers
        return PlainTextResponse("ok\n")

    def metrics(request: Request) -> Response:
        from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

        return Response(generate_latest(_registry(jobs, cluster)), media_type=CONTENT_TYPE_LATEST)

    return [_Unsigned("/healthz", health), _Unsigned("/metrics", metrics)]


@cache
def _registry(jobs: JobStore, cluster: ClusterBackend | None) -> "CollectorRegistry":
    from prometheus_client import CollectorRegistry, ProcessCollector

    ProcessCollector(registry=(registry := CollectorRegistry()))
    registry.register(_Collector(jobs, cluster))
    return registry


class _Collector:
    """Reports the numbers of jobs and nodes, and the cluster's resources, to Prometheus."""

    def __init__(self, jobs: JobStore, cluster: ClusterBackend | None) -> None:
        self._jobs = jobs
        self._cluster = cluster

    def collect(self) -> Iterator["Metric"]:
        counts = self._jobs.counts(JobQuery())
        unfinished = self._jobs.unfinished()
        yield _gauge("jobs", "Stored jobs.", "status", {s.value: counts.get(s, 0) for s in Status})
        secondary_statuses = [job.state.secondary_status for job in unfinished]
        waiting = (
            SecondaryStatus.STARTING,
            SecondaryStatus.PENDING,
            SecondaryStatus.DOWNLOADING,
            SecondaryStatus.TRAINING,
            SecondaryStatus.UPLOADING,
        )
        yield _gauge(
            "unfinished_jobs",
            "By what they are doing.",
            "phase",
            {p.value: secondary_statuses.count(p) for p in waiting},
        )
        if self._cluster:
            nodes = None
            with suppress(UserError):
                nodes = overview(self._cluster).nodes
            yield _gauge("ray_up", "Whether Ray's head answers.", None, {"": nodes is not None})
            states = [node.state for node in nodes or ()]
            yield _gauge(
                "nodes",
                "Ray's nodes.",
                "state",
                {s: states.count(s) for s in {"ready", "dead", *states}},
            )
            ready = [node for node in nodes or () if node.state == "ready"]
            for kind in ("cpus", "gpus", "memory_bytes"):
                sums = {
                    use: sum(getattr(getattr(n, use), kind) for n in ready)
                    for use in ("total", "reserved")
                }
                yield _gauge(f"cluster_{kind}", "Of the nodes that are ready.", "use", sums)


def _gauge(name: str, meaning: str, label: str | None, values: dict[str, int]) -> "Metric":
    from prometheus_client.core import GaugeMetricFamily

    family = GaugeMetricFamily(f"trainshed_{name}", meaning, labels=[label] if label else [])
    for key, value in sorted(values.items()):
        family.add_metric([key], value)
    return family
