"""Operations of our own. Importing a module of handlers registers them."""

from trainshed.api.internal import check_and_forecast, debug, job_views, jobs, rerun, team
from trainshed.api.internal.router import InternalContext, service

__all__ = [
    "InternalContext",
    "check_and_forecast",
    "debug",
    "job_views",
    "jobs",
    "rerun",
    "service",
    "team",
]
