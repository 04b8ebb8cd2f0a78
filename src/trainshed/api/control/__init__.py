"""Operations of our own. Importing a module of handlers registers them."""

from trainshed.api.control import foresight, inside, jobs, kinds, rerun, team
from trainshed.api.control.registry import Context, service

__all__ = ["Context", "foresight", "inside", "jobs", "kinds", "rerun", "service", "team"]
