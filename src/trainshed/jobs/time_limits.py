"""Works out when `max_run` and `max_wait` end work that no supervisor is timing."""

import time

from trainshed.core.events import StopReason
from trainshed.core.job import Job

LEAST_PREPARATION_SECONDS = 20  # so that a max_run of a few seconds still starts the program

# When a limit runs out, by `time.time()`, and which limit it is.
TimeLimit = tuple[float, StopReason]


def run_limit(job: Job, began: float, least_seconds: float = 0) -> TimeLimit:
    """Returns the nearer of `max_wait` and `max_run`, with `max_run` counted from `began`."""
    seconds = max(job.spec.max_run_seconds - job.state.trained_seconds, least_seconds)
    if job.wait_deadline is not None and job.wait_deadline < began + seconds:
        return job.wait_deadline, StopReason.MAX_WAIT
    return began + seconds, StopReason.MAX_RUN


def preparation_limit(job: Job) -> TimeLimit:
    """Returns the limit on a step that begins now and moves the job's own data.

    Such a step may last as long as `max_run`, and isn't taken from the script's time.
    """
    return run_limit(job, time.time(), LEAST_PREPARATION_SECONDS)


def runtime_limit(job: Job) -> TimeLimit | None:
    """Returns the limit on building or fetching a runtime, which is only `max_wait`.

    AWS has no such build, so it must not end a job whose `max_run` is long enough there.
    """
    if job.wait_deadline is None:
        return None
    return job.wait_deadline, StopReason.MAX_WAIT
