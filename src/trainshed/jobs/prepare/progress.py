"""Limits how often the progress of preparation shows in a job's status message."""

import time
from collections.abc import Callable

from trainshed.jobs import state_machine


class ProgressThrottle:
    """Shows long work's progress ever less often, as the SDKs print a line for each message."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._began = self._next = time.monotonic()

    def __call__(self, progress: str, doing: str = state_machine.DOWNLOADING_IMAGE) -> None:
        now = time.monotonic()
        if now >= self._next:
            self._next = now + min(2 + (now - self._began) / 5, 20)
            self._show(f"{doing}: {progress}")
