"""The lists of jobs and of nodes."""

import time
from dataclasses import replace
from itertools import islice

from starlette.responses import Response

from trainshed.backends.cluster.overview import overview
from trainshed.backends.ray.backend import Cluster
from trainshed.console.context import Visit
from trainshed.core.job import Status
from trainshed.store.job_search import JobQuery

PAGE = 30
PERIODS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}


def jobs(visit: Visit) -> Response:
    """Shows one page of the jobs that match the filters, newest first."""
    status = visit.text("status") if visit.text("status") in list(Status) else ""
    since = visit.text("since") if visit.text("since") in PERIODS else ""
    query = JobQuery(
        status=status or None,
        name_resembles=visit.text("q") or None,
        created_after=time.time() - PERIODS[since] if since else None,
    )
    older_than = visit.number("before")
    newer_than = visit.number("after")
    records = visit.jobs.records
    edge = newer_than or older_than
    scanned = records.scan(
        replace(query, descending=not newer_than), (edge, edge) if edge else None
    )
    page = list(islice(scanned, PAGE))
    more = next(scanned, None) is not None
    page.sort(key=lambda job: -job.id)
    return visit.render(
        "jobs.html",
        jobs=page,
        counts=records.counts(replace(query, status=None)),
        filters={"q": visit.text("q"), "status": status, "since": since},
        periods=PERIODS,
        has_newer=more if newer_than else bool(older_than),
        has_older=more or bool(newer_than),
    )


def nodes(visit: Visit) -> Response:
    """Shows the cluster's nodes."""
    site = visit.jobs.services.site
    return visit.render(
        "nodes.html", overview=overview(site if isinstance(site, Cluster) else None)
    )
