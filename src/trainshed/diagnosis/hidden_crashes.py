"""Reports the crashes of a job that is Completed only because its entry point exited with 0."""

import re
from collections.abc import Iterator, Mapping, Sequence
from signal import SIGBUS, SIGKILL, Signals

from msgspec import structs

from trainshed.core.events import Crash
from trainshed.core.evidence import Evidence, FinalStatus, Incident, IncidentKind, ParsedException
from trainshed.core.findings import Cause, Confidence, Finding, Severity
from trainshed.diagnosis.diagnose import COMPLETED_ALL_THE_SAME, diagnose
from trainshed.diagnosis.helpers import amended, error, place
from trainshed.diagnosis.ranking import Relevance, rank
from trainshed.diagnosis.rules.script_error import NATIVE_CRASH_FIX

# What sh and bash print when a command dies of a signal.
_SHELL_NOTICE = re.compile(
    r"(?:\S+: line \d+: +(?:\d+ .* )?\d+ )?"
    r"(?:Killed|Segmentation fault|Bus error|Aborted|Illegal instruction|Floating point exception)"
    r"(?: *\(core dumped\).*| {2,}.*)?"
)
_UNPLACED_CRASH_FIX = "let that process's stderr reach the log, to see where it crashed"
_SIGNAL_NAMES = {int(each): each.name for each in Signals}


def with_hidden_crashes(
    findings: Sequence[Finding], crashes: Mapping[str, Sequence[Crash]], evidence: Evidence
) -> list[Finding]:
    """Puts a finding for each cause of a crash before the others. `crashes` is by host."""
    from_log = [_explain(incident, evidence) for incident in _crashes_in_log(evidence)]
    noted = [_explain_noted(crash, host, evidence) for host in crashes for crash in crashes[host]]
    by_cause: dict[Cause, Finding] = {}
    # The log has the Python stack of a native crash, so a finding with a place wins.
    for finding in sorted([*noted, *from_log], key=lambda finding: finding.file is None):
        by_cause.setdefault(finding.cause, finding)
    return [*by_cause.values(), *(each for each in findings if each.cause not in by_cause)]


def _crashes_in_log(evidence: Evidence) -> Iterator[Incident]:
    """Yields the incidents that only a dying process, or its shell, can have printed."""
    for incident in evidence.incidents:
        last = incident.chain[-1]
        in_worker = any(
            frame.function == "_bootstrap" and frame.file.endswith("multiprocessing/process.py")
            for frame in last.frames[:1]
        )
        is_native = last.type == "Crash"
        is_shells = not last.type and _SHELL_NOTICE.fullmatch(last.text)
        if is_native or is_shells or (in_worker and last.type != "KeyboardInterrupt"):
            yield incident


def _explain_noted(crash: Crash, host: str, evidence: Evidence) -> Finding:
    program = crash.program or "a process"
    if crash.signal is None:
        # A SyntaxError shows the line at fault, indented, before its own.
        lines = [line for line in crash.exception.splitlines() if not line.startswith("  ")]
        kind, _, message = "\n".join(lines).partition(": ")
        raised = ParsedException(kind or "Exception", message, crash.frames)
        return _explain(Incident(IncidentKind.TRACEBACK, [raised], 0, host), evidence, program)
    died = f"it died of signal {crash.signal} ({_SIGNAL_NAMES.get(crash.signal, 'unknown')})"
    if crash.signal not in (SIGKILL, SIGBUS):  # these two may mean that memory ran out
        return _as_hidden(error(Cause.SCRIPT_ERROR, died, _UNPLACED_CRASH_FIX, host=host), program)
    finding = _explain(
        Incident(IncidentKind.ERROR, [ParsedException("", died)], 0, host), evidence, program
    )
    if crash.signal == SIGBUS:
        return finding
    doubt = "if the job killed that process on purpose, nothing is wrong"
    return amended(finding, doubt, severity=Severity.WARNING, confidence=Confidence.POSSIBLE)


def _explain(incident: Incident, evidence: Evidence, program: str = "a process") -> Finding:
    """Diagnoses one incident as if it had failed the job."""
    fatal = structs.replace(incident, excused=False, lines_after=0, progress_after=0)
    alone = structs.replace(
        evidence, incidents=[fatal], ending=FinalStatus.FAILED, losses=[], own_findings=[]
    )
    candidates = rank(alone)
    last = incident.chain[-1]
    is_signal = last.type in ("", "Crash")
    if candidates and not (is_signal and candidates[0].relevance is Relevance.ECHO):
        return _as_hidden(diagnose(alone)[0], program)
    # No rule has a cause for this signal.
    finding = error(
        Cause.SCRIPT_ERROR, last.text, NATIVE_CRASH_FIX, host=incident.host, **place(last.frames)
    )
    return _as_hidden(finding, program)


def _as_hidden(finding: Finding, program: str) -> Finding:
    """Says that the crash didn't fail the job. That there was a crash is certain."""
    if finding.cause is Cause.SCRIPT_ERROR:
        finding = amended(finding, confidence=Confidence.CERTAIN)
    summary = f"{program} crashed in this Completed job: {finding.summary}"
    return amended(finding, COMPLETED_ALL_THE_SAME, summary=summary)
