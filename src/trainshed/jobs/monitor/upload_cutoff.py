"""Lets a stop end a job whose files are slow to reach S3, as when its bucket is remote."""

from collections.abc import Callable
from concurrent.futures import wait

from trainshed.core.errors import Problem
from trainshed.core.events import Fault, Stage, StopReason
from trainshed.core.job import Job
from trainshed.jobs.prepare.cancellation import POLL_SECONDS, in_background
from trainshed.jobs.stop_signal import StopSignal
from trainshed.jobs.time_limits import preparation_limit
from trainshed.supervisor.packing_cutoff import PackingCutoff


class UploadCutoff:
    """Gives a series of uploads as much time as packing has, counted from the first of them."""

    def __init__(self, job: Job, stop: StopSignal) -> None:
        self._job = job
        self._stop = stop
        self._cutoff: PackingCutoff | None = None

    def run(
        self, upload: Callable[[], Problem | None], stopped_for: StopReason | None
    ) -> Fault | None:
        """Runs one upload, and returns why it failed or was given up, if it was.

        `stopped_for` is why the hosts were stopped. An upload that is given up runs on by itself.
        """
        if self._cutoff is None and self._job.state.attempt.upload_only:
            self._cutoff = PackingCutoff(None, None)
        elif self._cutoff is None:
            self._cutoff = PackingCutoff(stopped_for, preparation_limit(self._job))
        outcome = None
        while not (reason := self._reason_to_give_up(self._cutoff)):
            outcome = outcome or in_background(upload)
            if wait([outcome], POLL_SECONDS).done:
                problem = outcome.result()
                return Fault.of(Stage.UPLOAD, problem) if problem else None
        return Fault.cut_short(reason)

    def _reason_to_give_up(self, cutoff: PackingCutoff) -> StopReason | None:
        if self._stop.cancelled.is_set():
            cutoff.stop(StopReason.REQUESTED)
        if self._stop.hurried.is_set():
            cutoff.hurry()
        return cutoff.reason_to_give_up()
