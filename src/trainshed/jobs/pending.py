"""A job that has to wait: why, and for how long it may."""

import math
import threading
import time

from trainshed.core.errors import Problem
from trainshed.core.findings import Cause
from trainshed.core.job import EndReason, Job, SecondaryStatus
from trainshed.jobs import state_machine
from trainshed.jobs.finish.end_reason import Outcome, StartAborted
from trainshed.jobs.writer import JobWriter


class PendingTimer:
    def __init__(self, job: Job, writer: JobWriter, cancelled: threading.Event) -> None:
        self._job = job
        self._writer = writer
        self._cancelled = cancelled
        self._reason: str | None = None
        self._pending_deadline = math.inf

    @property
    def deadline(self) -> float:
        return min(self._pending_deadline, self._job.wait_deadline or math.inf)

    def report(self, reason: str) -> None:
        """Call it again and again. It raises NeverStarted once the job should wait no longer."""
        if self._cancelled.is_set():
            raise StartAborted(Outcome(EndReason.STOPPED))
        if reason != self._reason:
            self._reason = reason
            with self._writer.commit() as state:
                state_machine.advance(
                    state,
                    SecondaryStatus.PENDING,
                    f"{state_machine.MESSAGES[SecondaryStatus.PENDING]}: {reason}",
                )
                since = state.transitions[-1].started
            self._pending_deadline = since + (self._job.spec.max_pending_seconds or math.inf)
        if time.time() < self.deadline:
            return
        if self.deadline == self._job.wait_deadline:
            raise StartAborted(Outcome(EndReason.MAX_WAIT))
        summary = f"The job waited for MaxPendingTimeInSeconds: {reason}."
        raise StartAborted(
            Outcome(EndReason.NO_CAPACITY, Problem(Cause.QUOTA_OR_CAPACITY, summary))
        )
