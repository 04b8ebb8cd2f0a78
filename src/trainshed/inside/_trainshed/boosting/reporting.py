"""What the algorithm tells its user."""

import time

from ..steps import say

_said: "set[str]" = set()


class UserError(ValueError):
    """The job's data or settings are at fault. Diagnosis splits the text at its first full stop."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem}. {fix}.")


def info(text: str) -> None:
    print(f"[{time.strftime('%Y-%m-%d:%H:%M:%S')}:INFO] {text}", flush=True)


def notice(text: str) -> None:
    """Where we differ from AWS, or doubt the data. Each is said once."""
    if text not in _said:
        _said.add(text)
        say(text)


def quoted(text: str) -> str:
    short = text if len(text) <= 40 else text[:37] + "..."
    return repr(short.replace(". ", ".").replace("\ufffd", "?"))
