from trainshed.model.errors import UserError
from trainshed.model.text import shorten

# A job's FailureReason holds 1,024 characters, and its owner adds a few words in front.
MESSAGE_LIMIT = 900


class RuntimeUnavailable(UserError):
    """No environment can be had for an image or a tool."""

    def __init__(self, message: str) -> None:
        super().__init__(shorten(message, MESSAGE_LIMIT))


class BuildCancelled(Exception):
    """The caller gave up while its environment was being built."""
