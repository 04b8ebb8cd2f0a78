"""Runs every check, and says what couldn't be looked at."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from trainshed.model.findings import Confidence, Finding, Severity
from trainshed.preflight.case import Case
from trainshed.preflight.checks import CHECKS
from trainshed.preflight.following import follow
from trainshed.preflight.launch import read_launch
from trainshed.preflight.prospect import Prospect
from trainshed.preflight.tracing.facts import Trace
from trainshed.runtimes.images import parse_image

MOST_PER_CAUSE = 5


class Review(Struct):
    findings: list[Finding]
    skipped: list[str]  # each as "what: why"

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.ERROR]


def review(
    prospect: Prospect, found: Iterable[Finding] = (), skipped: Iterable[str] = ()
) -> Review:
    """`found` and `skipped` are from gathering the prospect."""
    launch = read_launch(prospect)
    readable = launch and (prospect.code or launch.command)
    trace = follow(prospect, launch) if launch and readable else Trace()
    spec = prospect.spec
    built_in = parse_image(spec.image).framework == "xgboost" and not spec.command
    if launch is None and not built_in:
        trace.skipped.append("the program: the job names no script of yours that can be read")
    case = Case(prospect, launch, trace)
    findings = [*found, *(finding for check in CHECKS for finding in check(case))]
    return Review(_ordered(findings), list(dict.fromkeys([*skipped, *trace.skipped])))


def _ordered(findings: list[Finding]) -> list[Finding]:
    """The surest first, and each once."""
    findings.sort(
        key=lambda f: (f.severity is not Severity.ERROR, [*Confidence].index(f.confidence))
    )
    kept: dict[object, Finding] = {}
    counts: Counter[str] = Counter()
    for finding in findings:
        key = finding.cause, finding.summary
        if key not in kept and counts[finding.cause] < MOST_PER_CAUSE:
            kept[key] = finding
            counts[finding.cause] += 1
    return list(kept.values())
