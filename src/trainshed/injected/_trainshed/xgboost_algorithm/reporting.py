"""What the algorithm tells its user."""

import time

from ..causes import BAD_ARGUMENTS, BAD_DATA
from ..launcher.commands import say

_said: "set[str]" = set()


class UserError(ValueError):
    """The job's data or settings are at fault. The launcher reports it as the job's finding."""

    def __init__(self, summary: str, fix: str, cause: str = BAD_DATA) -> None:
        super().__init__(f"{summary}. {fix}.")
        self.problem = {"cause": cause, "summary": summary, "fix": f"{fix}."}


class BadHyperparameter(UserError):
    """A hyperparameter is missing, unknown, or has a value that can't be used."""

    def __init__(self, summary: str, fix: str) -> None:
        super().__init__(summary, fix, BAD_ARGUMENTS)


def info(text: str) -> None:
    print(f"[{time.strftime('%Y-%m-%d:%H:%M:%S')}:INFO] {text}", flush=True)


def notice(text: str) -> None:
    """Prints a difference from AWS, or a doubt about the data. Each text is printed only once."""
    if text not in _said:
        _said.add(text)
        say(text)


def quoted(text: str) -> str:
    """Quotes a value for a message, shortened to 40 characters."""
    short = text if len(text) <= 40 else text[:37] + "..."
    return repr(short.replace("\ufffd", "?"))
