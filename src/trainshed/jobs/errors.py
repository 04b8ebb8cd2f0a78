"""Defines the errors with which the job service refuses a request."""

from trainshed.core.errors import UserError
from trainshed.core.findings import Cause


class WrongStatus(UserError):
    """The job isn't in a state where this can be done to it."""


class ExceedsCapacity(UserError):
    """The cluster is too small for the job, however long it waits."""

    default_cause = Cause.QUOTA_OR_CAPACITY
