"""Decides which of two reasons to stop a job prevails.

Whether a stop or a script's failure ends the job is decided in `jobs/finish/end_reason.py`.
"""

from trainshed.core.events import StopReason


def prevailing_stop(earlier: StopReason | None, later: StopReason) -> StopReason:
    """Returns the reason that stands when a job that may already be stopping is stopped again.

    A requested stop wins: whoever asked for it expects the job to end as Stopped, and never to
    start another attempt. Otherwise the first reason stands.
    """
    if earlier is None or later is StopReason.REQUESTED:
        return later
    return earlier
