"""Operations of our own. Importing a module of handlers registers them."""

from trainshed.api.internal import check_and_forecast, debug, job_views, jobs, rerun, team
from trainshed.api.internal.router import Context, service

__all__ = [
    "Context",
    "check_and_forecast",
    "debug",
    "job_views",
    "jobs",
    "rerun",
    "service",
    "team",
]
