"""An ended attempt's findings, and the FailureReason that carries the first of them."""

import logging
from typing import NamedTuple

from trainshed.diagnosis import wording
from trainshed.diagnosis.bare_image import for_its_image
from trainshed.diagnosis.diagnose import diagnose
from trainshed.diagnosis.findings import amended, error, warning
from trainshed.diagnosis.kinds import for_its_kind
from trainshed.diagnosis.reading.log import read_entries
from trainshed.diagnosis.rules import all_rules
from trainshed.jobs.evidence import gather
from trainshed.jobs.inspection import Ask
from trainshed.jobs.outcome import Outcome
from trainshed.model.events import HostExited
from trainshed.model.evidence import Ending
from trainshed.model.findings import Cause, Confidence, Finding, Severity
from trainshed.model.job import EndReason, Job
from trainshed.model.spec import Kind
from trainshed.model.workspace import Workspace
from trainshed.store.logs import LogStore

FAILURE_REASON_LIMIT = 1024
LEAST_ROOM_FOR_FINDING = 200
_PREFIXES = {
    EndReason.INTERNAL_ERROR: "InternalServerError",
    EndReason.NO_CAPACITY: "CapacityError",
    EndReason.TOO_LARGE: "CapacityError",
}
_TIME_LIMITS = {EndReason.MAX_RUN: "MaxRuntimeExceeded", EndReason.MAX_WAIT: "MaxWaitTimeExceeded"}

logger = logging.getLogger(__name__)


class Verdict(NamedTuple):
    findings: list[Finding]
    failure_reason: str | None = None


def reach_verdict(
    job: Job, outcome: Outcome, logs: LogStore, workspace: Workspace, ask: Ask, denial: str | None
) -> Verdict:
    if outcome.foreseen:
        return _client_error(list(outcome.foreseen))
    if outcome.message:
        return _from_message(outcome)
    if outcome.reason is EndReason.INTERRUPTED:
        return Verdict([])
    findings = _diagnosed(job, outcome, logs, workspace, ask)
    if denial and findings and findings[0].cause is Cause.ACCESS_DENIED:
        said, _, advice = denial.partition(". ")
        fix = advice or findings[0].fix
        findings[0] = amended(findings[0], summary=said, fix=fix, confidence=Confidence.CERTAIN)
    if outcome.reason is EndReason.COMPLETED and (
        job.state.attempt.model_saved or not job.spec.owes_model
    ):
        # It exited with 0 and left a model, so whatever it printed may have been caught.
        findings = [
            f if f.cause is Cause.NUMERIC_DIVERGENCE else amended(f, severity=Severity.WARNING)
            for f in findings
        ]
    if outcome.failure is None:
        return Verdict(findings)
    if outcome.reason is EndReason.LIMIT_EXCEEDED:
        return _client_error(findings)
    return Verdict(findings, _algorithm_error(outcome.failure, findings[0]))


def finding_for_refusal(message: str) -> Finding:
    return _from_message(Outcome(EndReason.BAD_INPUT, message)).findings[0]


def _client_error(findings: list[Finding]) -> Verdict:
    prefix = "ClientError: "
    room = FAILURE_REASON_LIMIT - len(prefix)
    return Verdict(findings, prefix + wording.failure_reason(findings[0], room))


def _diagnosed(
    job: Job, outcome: Outcome, logs: LogStore, workspace: Workspace, ask: Ask
) -> list[Finding]:
    failure = outcome.failure
    if job.spec.kind is Kind.ENDPOINT and not failure:
        return []  # its log has every bad request that it was ever sent
    ending = Ending.COMPLETED if outcome.reason is EndReason.COMPLETED else Ending.STOPPED
    reasons = [_TIME_LIMITS[outcome.reason]] if outcome.reason in _TIME_LIMITS else []
    if failure and not failure.breach:
        reasons = [f"{failure.error_class}: ExitCode {failure.code or -(failure.signal or 0)}"]
        reasons += filter(None, [failure.scripts_own_reason])
    try:
        ending = Ending.FAILED if failure else ending
        evidence = gather(job, logs, workspace, ask, ending, failure, reasons)
        findings = diagnose(evidence)
        if ending is Ending.COMPLETED and job.spec.owes_model and not job.state.attempt.model_saved:
            rule = all_rules()[Cause.MODEL_NOT_SAVED]
            summary = "the job completed with nothing in /opt/ml/model"
            findings.append(warning(rule.cause, summary, rule.fix))
        return [for_its_kind(for_its_image(finding, evidence), job.spec) for finding in findings]
    except Exception:  # a fault of ours must not keep the job from ending
        logger.exception("Can't diagnose %s", job.spec.name)
        summary = "the program failed, and trainshed couldn't work out why"
        return [error(Cause.SCRIPT_ERROR, summary, "read the job's log")] if failure else []


def _from_message(outcome: Outcome) -> Verdict:
    """Our own message says more than a rule could, so the rules only name its cause."""
    prefix = _PREFIXES.get(outcome.reason, "ClientError")
    rule = all_rules()[Cause.SERVICE_ERROR]
    finding = error(rule.cause, "", rule.fix)
    if outcome.reason is not EndReason.INTERNAL_ERROR:
        finding = diagnose(read_entries([], [f"{prefix}: {outcome.message}"]))[0]
    said, _, advice = outcome.message.partition(". ")
    no_sandbox = "needs the sandbox" in said
    invalid = no_sandbox or said.startswith("The model data")
    cause = Cause.INVALID_REQUEST if invalid else finding.cause
    ours, fix = no_sandbox or cause is Cause.IMAGE_UNAVAILABLE, advice.removeprefix("Fix: ")
    finding = error(cause, said.rstrip("."), fix or finding.fix, only_here=ours)
    return Verdict(
        [finding], f"{prefix}: {finding.cause}: {outcome.message}"[:FAILURE_REASON_LIMIT]
    )


def _algorithm_error(failure: HostExited, finding: Finding) -> str:
    code = failure.code if failure.signal is None else 128 + failure.signal
    head, tail = "AlgorithmError: ", f", exit code: {code}"
    room = FAILURE_REASON_LIMIT - len(head) - len(tail)
    own = failure.scripts_own_reason[:room]
    if own and (
        room - len(own) < LEAST_ROOM_FOR_FINDING or finding.summary.startswith("the script gave up")
    ):
        return head + own + tail
    own += "\n" if own else ""
    return head + own + wording.failure_reason(finding, room - len(own)) + tail
