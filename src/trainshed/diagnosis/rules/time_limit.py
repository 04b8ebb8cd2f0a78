import re

from trainshed.core.evidence import Evidence, FinalStatus
from trainshed.core.findings import Cause, Confidence, Finding
from trainshed.diagnosis.helpers import amended, error
from trainshed.diagnosis.rule import Groups, Pattern, Rule
from trainshed.util.units import format_duration


def _with_limit(finding: Finding, evidence: Evidence, groups: Groups) -> Finding:
    """Adds the job's max_run."""
    seconds = evidence.settings.max_run_seconds
    return amended(finding, f"max_run is {format_duration(seconds)}" if seconds else "")


def _stopped_on_time(evidence: Evidence) -> Finding | None:
    """Takes a stop on the hour for max_run, since older logs say only "Stopped"."""
    took = re.search(r"Training seconds: (\d{4,7})", evidence.text)
    if evidence.ending is not FinalStatus.STOPPED or not took or "Exceeded" in evidence.text:
        return None
    if int(took[1]) < 3600 or int(took[1]) % 3600 > 400:
        return None
    summary = f"the job was stopped after {format_duration(int(took[1]))}, which looks like max_run"
    return error(
        Cause.TIME_LIMIT, summary, RULE.fix, confidence=Confidence.LIKELY, evidence=[took[0]]
    )


RULE = Rule(
    Cause.TIME_LIMIT,
    meaning="The run or wait limit was reached.",
    fix="raise max_run (the default is one day), and save checkpoints so that a stopped job can "
    "resume",
    priority=1,
    refine=_with_limit,
    detect=_stopped_on_time,
    keywords=r"time limit|stopping ?condition|MaxRuntime",
    patterns=[
        Pattern(
            r"MaxWaitTimeExceeded|exceeded MaxWaitTime",
            "the job reached max_wait",
            "raise max_wait, or use on-demand instances",
        ),
        Pattern(
            r"MaxRuntimeExceeded|exceeded MaxRuntime|max(imum)? run ?time.*(exceed|reach)",
            "the job reached max_run",
        ),
    ],
)
