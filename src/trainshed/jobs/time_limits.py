"""When `max_run` and `max_wait` end a job whose hosts aren't running."""

import time

from trainshed.core.events import StopReason
from trainshed.core.job import Job

LEAST_PREPARATION_SECONDS = 20  # so that a max_run of a few seconds still starts the program


def run_limit(job: Job, began: float, least_seconds: float = 0) -> tuple[float, StopReason]:
    """Says when the nearer limit runs out, and which it is, if `max_run` counts from `began`."""
    seconds = max(job.spec.max_run_seconds - job.state.trained_seconds, least_seconds)
    if job.wait_deadline is not None and job.wait_deadline < began + seconds:
        return job.wait_deadline, StopReason.MAX_WAIT
    return began + seconds, StopReason.MAX_RUN


def preparation_limit(job: Job) -> tuple[float, StopReason]:
    """Says when preparation that begins now must end. Training then has `max_run` afresh."""
    return run_limit(job, time.time(), LEAST_PREPARATION_SECONDS)
