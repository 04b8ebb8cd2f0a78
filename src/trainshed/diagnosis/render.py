"""Writes findings as text, in full or as a FailureReason. `own_findings.py` reads both back."""

import re

from trainshed.core.findings import Confidence, Finding, Severity
from trainshed.util.text import shorten

INDENT = " " * 10
ONLY_HERE = "only on this machine"
WHERE = "where"
WHY = "why"
FIX = "fix"
LABELS = (WHERE, WHY, FIX)
FIX_IN_REASON = " Fix: "
BEFORE_HOST = " on "
# Control characters, and the marks that reorder text, could forge or hide part of a report.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Replaces control characters, line breaks among them, with spaces."""
    return _UNPRINTABLE.sub(" ", text)


def describe(finding: Finding) -> list[str]:
    """Writes a headline that starts with the cause's id, then `where`, `why` and `fix` rows."""
    lines = [f"{finding.cause}  {_qualifier(finding)}{finding.summary}"]
    place = [f"{where}  {finding.code or ''}".rstrip() for where in _place(finding)]
    rows = (place, finding.evidence, finding.fix.splitlines())
    for label, texts in zip(LABELS, rows, strict=True):
        for index, text in enumerate(texts):
            lines.append((INDENT if index else f"  {label}".ljust(len(INDENT))) + text)
    return [printable(line) for line in lines]


def failure_reason(finding: Finding, limit: int) -> str:
    """Writes cause, place and fix in at most `limit` characters, with any evidence that fits."""
    place = f" ({', '.join(_place(finding))})" if _place(finding) else ""
    fix = FIX_IN_REASON + re.sub(r"\n *", " ", re.sub(r"(?<!:)\n", "; ", finding.fix))
    head = f"{finding.cause}: {_qualifier(finding)}{finding.summary}"
    room = max(limit - len(fix) - len(place) - 1, limit // 2)
    reason = f"{shorten(head, room)}{place}.{fix}"
    for line in finding.evidence:
        if len(reason) + len(line) + 3 > limit:
            break
        reason += f" | {line}"
    return shorten(printable(reason), limit)


def _qualifier(finding: Finding) -> str:
    words = ["warning"] if finding.severity is Severity.WARNING else []
    if finding.confidence is not Confidence.CERTAIN:
        words.append(finding.confidence)
    if finding.only_here:
        words.append(ONLY_HERE)
    return f"({', '.join(words)}) " if words else ""


def _place(finding: Finding) -> list[str]:
    host = finding.host if finding.host and finding.host not in finding.summary else None
    place = BEFORE_HOST.join(part for part in (finding.location, host) if part)
    return [place] if place else []
