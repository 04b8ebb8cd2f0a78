"""Decides, from an attempt's facts, why it ended."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from trainshed.core.errors import Problem
from trainshed.core.events import HostExited, Stage, StopReason
from trainshed.core.findings import Cause, Finding
from trainshed.core.job import EndReason, Job, Status
from trainshed.diagnosis.rules.collective_timeout import is_echo

_STOPS = {
    StopReason.REQUESTED: EndReason.STOPPED,
    StopReason.MAX_RUN: EndReason.MAX_RUN,
    StopReason.MAX_WAIT: EndReason.MAX_WAIT,
    StopReason.INTERRUPTED: EndReason.INTERRUPTED,
}


class Outcome(NamedTuple):
    reason: EndReason
    problem: Problem | None = None  # set when trainshed itself can say what is wrong
    failure: HostExited | None = None
    preflight_errors: Sequence[Finding] = ()  # by pre-flight, so nothing ran


class StartAborted(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def decide_end_reason(job: Job) -> Outcome:
    attempt = job.state.attempt
    stopped = _STOPS.get(attempt.stop_reason) if attempt.stop_reason else None
    if job.state.status is Status.STOPPING:
        stopped = EndReason.STOPPED
    failure = None if stopped else first_failure(attempt.exits)
    if lost := next((fault for fault in attempt.faults if fault.node_lost), None):
        if job.spec.spot and stopped in (None, EndReason.INTERRUPTED):
            return Outcome(EndReason.INTERRUPTED)
        return Outcome(stopped) if stopped else Outcome(EndReason.INTERNAL_ERROR, lost.problem)
    if not stopped and (fault := next((f for f in attempt.faults if f.stage is Stage.SETUP), None)):
        return Outcome(
            EndReason.BAD_INPUT if fault.bad_input else EndReason.INTERNAL_ERROR, fault.problem
        )
    if failure:
        return _failed(failure)
    if attempt.upload_fault and (cut_short_by := attempt.upload_fault.cut_short_by):
        return Outcome(stopped or _STOPS[cut_short_by])
    if problem := _upload_failure(job):
        return Outcome(EndReason.UPLOAD_FAILED, problem)
    return Outcome(stopped or EndReason.COMPLETED)


def upload_problem(job: Job) -> str | None:
    """Says why the job's results aren't in S3, and how to get them there."""
    problem = _upload_failure(job)
    return problem.message if problem else None


def _upload_failure(job: Job) -> Problem | None:
    fault = job.state.attempt.upload_fault
    if fault is None:
        return None
    kept = "model" if job.spec.uploads_model else "output"
    problem = fault.problem.within(
        "Artifact upload cut short" if fault.cut_short_by else "Artifact upload failed"
    )
    command = f"trainshed retry-upload {job.spec.name}"
    if problem.fix:
        fix = f"{problem.fix.rstrip('.')}. The {kept} is kept; when that is done, run: {command}"
    elif problem.cause is Cause.SERVICE_ERROR:
        fix = f"The {kept} is kept; to upload it, run: {command}"
    else:
        fix = f"The {kept} is kept; put that right, then run: {command}"
    return structs.replace(problem, fix=fix)


def first_failure(exits: Sequence[HostExited]) -> HostExited | None:
    """The host that failed first; later failures are usually its echo."""

    def order(exit_: HostExited) -> tuple[bool, bool, float]:
        echo = not exit_.limit_exceeded and any(map(is_echo, exit_.last_lines))
        return exit_.stopped_for is StopReason.PEER_FAILED, echo, exit_.failing_since

    return min((exit_ for exit_ in exits if not exit_.succeeded), key=order, default=None)


def _failed(exit_: HostExited) -> Outcome:
    if exit_.limit_exceeded and exit_.limit_exceeded.reason is StopReason.PROCESS_COUNT:
        problem = Problem(
            Cause.QUOTA_OR_CAPACITY,
            f"{exit_.host} started more than {exit_.limit_exceeded.limit:,} processes",
            "If it needs them, raise max_processes under [limits] in config.toml.",
        )
        return Outcome(EndReason.LIMIT_EXCEEDED, problem)
    if exit_.limit_exceeded:
        return Outcome(EndReason.LIMIT_EXCEEDED, failure=exit_)
    if not exit_.launcher_reported:
        said = "\n".join(exit_.last_lines[-3:]) or f"exit code {exit_.code or exit_.signal}"
        problem = Problem(Cause.SERVICE_ERROR, f"The sandbox of {exit_.host} failed: {said}")
        return Outcome(EndReason.INTERNAL_ERROR, problem)
    if exit_.refusal:
        return Outcome(EndReason.BAD_INPUT, exit_.refusal)
    return Outcome(EndReason.PROGRAM_FAILED, failure=exit_)
