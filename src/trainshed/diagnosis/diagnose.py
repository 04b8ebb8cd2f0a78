"""Turns a job's evidence into findings, with the most likely root cause first."""

from trainshed.core.evidence import Ending, Evidence, Kind
from trainshed.core.findings import Cause, Confidence, Finding, Severity
from trainshed.diagnosis.helpers import amended, error, failed_host, place
from trainshed.diagnosis.no_error import explain_silence
from trainshed.diagnosis.ranking import Candidate, Standing, rank
from trainshed.diagnosis.rule import Strength, all_rules
from trainshed.util.text import shorten

MAX_OTHERS = 2
COMPLETED_ALL_THE_SAME = (
    "the job counts as Completed only because its entry point exited with 0 all the same"
)
_CONFIDENCE = {Strength.CERTAIN: Confidence.CERTAIN, Strength.LIKELY: Confidence.LIKELY}
# What a NaN loss goes on to break.
_AFTER_NAN = (Cause.SCRIPT_ERROR, Cause.BAD_DATA, Cause.LABEL_OUT_OF_RANGE, Cause.TIME_LIMIT)


def diagnose(evidence: Evidence) -> list[Finding]:
    """Finds why a job ended as it did. An error that trainshed wrote in the log is kept."""
    if any(verdict.severity is Severity.ERROR for verdict in evidence.verdicts):
        return _errors_first(evidence.verdicts)
    candidates = rank(evidence)
    if evidence.ending is not Ending.FAILED:
        candidates = [c for c in candidates if _ended_the_program(c, evidence)]
    read = [_from_candidate(candidate, evidence) for candidate in candidates[:1]]
    if read:
        read[0] = amended(read[0], _set_aside(candidates), _false_success(evidence))
        read += _other_causes(candidates[1:], read[0].cause, evidence)
    detected = [finding for rule in all_rules().values() if (finding := rule.detect(evidence))]
    late = [
        f
        for f in detected
        if f.cause is Cause.NUMERIC_DIVERGENCE and read and read[0].cause not in _AFTER_NAN
    ]
    findings = [*(f for f in detected if f not in late), *read, *late, *evidence.verdicts]
    if evidence.ending is Ending.FAILED and all(f.severity is Severity.WARNING for f in findings):
        findings.insert(0, explain_silence(evidence))
    return _errors_first(findings)


def _errors_first(findings: list[Finding]) -> list[Finding]:
    """Keeps one finding for each cause, and puts errors before warnings."""
    by_cause: dict[Cause, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity is Severity.WARNING):
        by_cause.setdefault(finding.cause, finding)
    return list(by_cause.values())


def _ended_the_program(candidate: Candidate, evidence: Evidence) -> bool:
    """Says whether an incident was fatal, in a log that doesn't say that the job failed."""
    incident, reading = candidate.incident, candidate.reading
    if reading and reading.rule.cause is Cause.TIME_LIMIT:
        return True
    if evidence.ending is Ending.STOPPED:
        return (
            candidate.standing <= Standing.SYMPTOM
            and incident.kind is Kind.TRACEBACK
            and bool(reading)
        )
    if evidence.ending is Ending.COMPLETED:
        killed = reading is not None and "Killed" in reading.raised.text
        return candidate.standing is Standing.CAUSE and (
            incident.uncaught or killed or (incident.kind is Kind.TRACEBACK and bool(reading))
        )
    return incident.kind is not Kind.WARNING or bool(
        reading and reading.sign.strength >= Strength.LIKELY and not incident.lines_after
    )


def _from_candidate(candidate: Candidate, evidence: Evidence) -> Finding:
    incident, reading = candidate.incident, candidate.reading
    last = incident.chain[-1]
    whole = [raised for raised in incident.chain if not raised.cut_off] or [last]
    if reading:
        raised = reading.raised
    elif "Caught " in last.text:  # PyTorch has passed on a loader worker's exception
        raised = whole[0]
    else:
        raised = whole[-1]
    details = {
        "host": incident.host or failed_host(evidence),
        "evidence": _quoted(raised.text) or ["the traceback is cut off before its error"],
        **(place(raised.frames) or place(last.frames)),
    }
    if reading is None:
        rule = all_rules()[Cause.SCRIPT_ERROR]
        if raised.cut_off:
            fix = "get the rest of the log; FailureReason holds only 1,024 characters of it"
            summary = "the script raised an exception, and the text ends before naming it"
            return error(rule.cause, summary, fix, confidence=Confidence.POSSIBLE, **details)
        summary = f"the script raised {shorten(raised.text.partition(chr(10))[0], 160)}"
        return error(rule.cause, summary, rule.fix, **details)
    confidence = _confidence(reading.sign.strength, candidate.standing, evidence.ending)
    summary = " ".join(reading.filled(reading.sign.summary).removesuffix("()").split())
    fix = reading.fix(evidence)
    finding = error(reading.rule.cause, summary, fix, confidence=confidence, **details)
    rank_ = f"it was rank {incident.rank}" if incident.rank is not None else ""
    return reading.rule.refine(amended(finding, rank_), evidence, reading.groups)


def _confidence(strength: Strength, standing: Standing, ending: Ending) -> Confidence:
    if strength is Strength.GUESS or standing > Standing.SYMPTOM:
        return Confidence.POSSIBLE
    if ending is Ending.COMPLETED:
        return Confidence.LIKELY if standing is Standing.CAUSE else Confidence.POSSIBLE
    return _CONFIDENCE.get(strength, Confidence.POSSIBLE)


def _quoted(text: str) -> list[str]:
    return [shorten(line, 400) for line in text.splitlines() if line.strip()][:2]


def _set_aside(candidates: list[Candidate]) -> str:
    """Names the other hosts and ranks whose errors only follow from the first candidate."""
    first = candidates[0].incident
    echoes = [c.incident for c in candidates[1:] if c.standing in (Standing.SYMPTOM, Standing.ECHO)]
    others = {
        echo.host if echo.rank is None else f"rank {echo.rank}"
        for echo in echoes
        if (echo.host, echo.rank) != (first.host, first.rank)
        and (echo.host != first.host or echo.rank is not None)
    }
    names = ", ".join(sorted(filter(None, others))[:8])
    return f"the errors of {names} are echoes of this one" if names else ""


def _false_success(evidence: Evidence) -> str:
    return COMPLETED_ALL_THE_SAME if evidence.ending is Ending.COMPLETED else ""


def _other_causes(rest: list[Candidate], first: Cause, evidence: Evidence) -> list[Finding]:
    """Makes warnings of the next few candidates that have a different cause."""
    others = {
        c.reading.rule.cause: c
        for c in reversed(rest)
        if c.reading and c.standing is Standing.CAUSE and c.reading.rule.cause is not first
    }
    doubt = {"severity": Severity.WARNING, "confidence": Confidence.POSSIBLE}
    return [
        amended(_from_candidate(c, evidence), **doubt) for c in list(others.values())[:MAX_OTHERS]
    ]
