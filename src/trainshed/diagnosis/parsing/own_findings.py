"""Reads findings back from a saved log or FailureReason, in the format that `wording` writes."""

import re
from collections.abc import Iterable

from trainshed.core.events import notice
from trainshed.core.findings import Cause, Confidence, Finding, Severity
from trainshed.diagnosis.render import (
    BEFORE_HOST,
    FIX,
    FIX_IN_REASON,
    INDENT,
    LABELS,
    ONLY_HERE,
    WHERE,
    WHY,
)
from trainshed.diagnosis.rule import all_rules

_ROW_STARTS = (*(f"  {label}" for label in LABELS), INDENT)
_HEADLINE = re.compile(rf"({'|'.join(Cause)})  (?:\(([a-z, ]+)\) )?(.+)")
_IN_REASON = re.compile(
    rf"\b({'|'.join(Cause)}): (?:\(([a-z, ]+)\) )?(.+?)\.{FIX_IN_REASON}([^|]+)"
)

# What trainshed itself found wrong has the cause's id, and then its message as it was raised.
_PROBLEM_IN_REASON = re.compile(
    rf"\b(?:Client|Capacity|InternalServer)Error: ({'|'.join(Cause)}): ()(.+)"
)


def findings_in_log(own_lines: Iterable[str]) -> list[Finding]:
    """Parses the findings among the log lines that trainshed wrote, given without their mark."""
    blocks: list[tuple[re.Match[str], dict[str, list[str]]]] = []
    label = ""
    for text in own_lines:
        if headline := _HEADLINE.match(text):
            blocks.append((headline, {}))
        elif blocks and text.startswith("  "):
            label = text[: len(INDENT)].strip() or label
            blocks[-1][1].setdefault(label, []).append(text[len(INDENT) :])
    return [_finding(headline, rows) for headline, rows in blocks]


def finding_in_reason(reason: str) -> Finding | None:
    """Parses a FailureReason that trainshed wrote. Returns None for one of AWS's."""
    if match := _IN_REASON.search(reason[:1024]):
        return _finding(match, {FIX: [match[4].strip()]})
    if match := _PROBLEM_IN_REASON.search(reason[:1024]):
        return _finding(match, {FIX: [all_rules()[Cause(match[1])].fix]})
    return None


def _finding(headline: re.Match[str], rows: dict[str, list[str]]) -> Finding:
    words = (headline[2] or "").split(", ")
    place, _, code = "".join(rows.get(WHERE, [])).partition("  ")
    location = place.partition(BEFORE_HOST)[0]
    host = re.search(r"algo-\d+", f"{place} {headline[3]}")
    return Finding(
        cause=Cause(headline[1]),
        severity=Severity.WARNING if Severity.WARNING in words else Severity.ERROR,
        confidence=next((level for level in Confidence if level in words), Confidence.CERTAIN),
        summary=headline[3],
        host=host[0] if host else None,
        location=location if ":" in location else None,
        code=code or None,
        evidence=rows.get(WHY, []),
        fix="\n".join(rows.get(FIX, [])),
        only_here=ONLY_HERE in words,
    )


def is_finding_line(text: str) -> bool:
    """Says whether a log line is part of a finding that trainshed wrote."""
    own = text.removeprefix(notice(""))
    return own != text and bool(_HEADLINE.match(own) or own.startswith(_ROW_STARTS))
