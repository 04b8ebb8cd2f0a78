"""IAM. Importing a module of handlers registers them."""

from trainshed.api.iam import policies, roles, simulation
from trainshed.api.iam.roles import role_id
from trainshed.api.iam.router import service

__all__ = ["policies", "role_id", "roles", "service", "simulation"]
