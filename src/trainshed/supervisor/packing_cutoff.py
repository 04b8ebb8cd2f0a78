"""Decides when a stop or a time limit cuts the packing of a job's artifacts short.

A stopped job must still upload the model that it saved on SIGTERM, and yet it must end. Whatever
is cut short stays on the job's disk, for `trainshed retry-upload`.
"""

import math
import time

from trainshed.core.events import StopReason

# A supervisor's only command that isn't a StopReason. It allows what is left HURRIED_SECONDS.
HURRY = "hurry"
# For a job that was stopped before packing began, which is how one saves a model on SIGTERM.
STOPPED_JOB_SECONDS = 120
# For packing that is under way when the stop comes, and for any packing under `rm --force`.
HURRIED_SECONDS = 5
# Packing's pace isn't trusted until it has run this long.
MEASURING_SECONDS = 3

_ENDS_THE_JOB = (StopReason.REQUESTED, StopReason.MAX_RUN, StopReason.MAX_WAIT)


class PackingCutoff:
    """Tracks how much longer packing may take. Make it when packing begins."""

    def __init__(
        self, stopped_for: StopReason | None, limit: tuple[float, StopReason] | None
    ) -> None:
        """Takes `limit` as the `time.time()` when `max_run` or `max_wait` runs out, and which."""
        self._began = time.monotonic()
        self._stopped_for = stopped_for
        self._ends_at = math.inf
        self._reason = StopReason.REQUESTED
        if stopped_for and stopped_for in _ENDS_THE_JOB:
            self._allow(STOPPED_JOB_SECONDS, stopped_for)
        elif limit:
            self._allow(max(limit[0] - time.time(), 0) + HURRIED_SECONDS, limit[1])

    def stop(self, reason: StopReason) -> None:
        """Takes note of a stop. A restarted server repeats its request, which changes nothing."""
        if reason is StopReason.REQUESTED and self._stopped_for is not reason:
            self.hurry()

    def hurry(self) -> None:
        self._allow(HURRIED_SECONDS, StopReason.REQUESTED)

    def reason_to_give_up(self, done_bytes: int = 0, total_bytes: int = 0) -> StopReason | None:
        """Names the stop that ends packing now, if one does."""
        now = time.monotonic()
        if now >= self._ends_at:
            return self._reason
        elapsed = now - self._began
        if self._stopped_for in _ENDS_THE_JOB and done_bytes and elapsed >= MEASURING_SECONDS:
            # Twice the time allowed, since the pace may pick up.
            needed = elapsed * total_bytes / done_bytes
            if needed > 2 * (self._ends_at - self._began):
                return self._reason
        return None

    def _allow(self, seconds: float, reason: StopReason) -> None:
        if (ends_at := time.monotonic() + seconds) < self._ends_at:
            self._ends_at, self._reason = ends_at, reason
