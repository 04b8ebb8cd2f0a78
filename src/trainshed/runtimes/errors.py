"""Defines the errors that providing a runtime can raise."""

from trainshed.core.errors import UserError
from trainshed.core.findings import Cause
from trainshed.util.text import shorten

# A job's FailureReason holds 1,024 characters, and its owner adds a few words in front.
MESSAGE_LIMIT = 900


class RuntimeUnavailable(UserError):
    """Raised when no environment can be provided for an image or a tool."""

    def __init__(self, summary: str, *, fix: str = "") -> None:
        summary = shorten(summary, max(MESSAGE_LIMIT - len(fix), MESSAGE_LIMIT // 2))
        fix = shorten(fix, MESSAGE_LIMIT - len(summary))
        super().__init__(summary, fix=fix, cause=Cause.IMAGE_UNAVAILABLE, only_here=True)


class BuildCancelled(Exception):
    """Raised when the caller gives up while its environment is being built."""
