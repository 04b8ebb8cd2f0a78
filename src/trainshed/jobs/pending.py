"""A job that has to wait: why, and for how long it may."""

import math
import threading
import time

from trainshed.jobs import lifecycle
from trainshed.jobs.journal import Journal
from trainshed.jobs.outcome import NeverStarted, Outcome
from trainshed.model.errors import Problem
from trainshed.model.findings import Cause
from trainshed.model.job import EndReason, Job, Phase


class Pending:
    def __init__(self, job: Job, journal: Journal, cancelled: threading.Event) -> None:
        self._job = job
        self._journal = journal
        self._cancelled = cancelled
        self._reason: str | None = None
        self._pending_deadline = math.inf

    @property
    def deadline(self) -> float:
        return min(self._pending_deadline, self._job.wait_deadline or math.inf)

    def because(self, reason: str) -> None:
        """Call it again and again. It raises NeverStarted once the job should wait no longer."""
        if self._cancelled.is_set():
            raise NeverStarted(Outcome(EndReason.STOPPED))
        if reason != self._reason:
            self._reason = reason
            with self._journal.commit() as state:
                lifecycle.advance(
                    state, Phase.PENDING, f"{lifecycle.MESSAGES[Phase.PENDING]}: {reason}"
                )
                since = state.transitions[-1].started
            self._pending_deadline = since + (self._job.spec.max_pending_seconds or math.inf)
        if time.time() < self.deadline:
            return
        if self.deadline == self._job.wait_deadline:
            raise NeverStarted(Outcome(EndReason.MAX_WAIT))
        summary = f"The job waited for MaxPendingTimeInSeconds: {reason}."
        raise NeverStarted(
            Outcome(EndReason.NO_CAPACITY, Problem(Cause.QUOTA_OR_CAPACITY, summary))
        )
