"""Tells the threads that work for a job that the job must stop."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from trainshed.core.events import StopReason
from trainshed.core.stopping import prevailing_stop
from trainshed.jobs.time_limits import TimeLimit


class StopSignal:
    """Holds whether, and why, the server's own work for a job must end. Any thread may use it."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()  # set once there is a reason
        self.hurried = threading.Event()  # set when the stop may take only a few seconds
        self.reason: StopReason | None = None
        self._lock = threading.Lock()

    def cancel(self, reason: StopReason) -> None:
        with self._lock:
            self.reason = prevailing_stop(self.reason, reason)
        self.cancelled.set()

    @contextmanager
    def within(self, limit: TimeLimit | None) -> Iterator[None]:
        """Cancels the job if the limit runs out before the block ends."""
        if limit is None:
            yield
            return
        deadline, reason = limit
        timer = threading.Timer(deadline - time.time(), self.cancel, [reason])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
