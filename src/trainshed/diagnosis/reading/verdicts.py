"""Reads back the findings that trainshed itself wrote into a job's log."""

import re
from collections.abc import Iterable

from trainshed.diagnosis.rules import all_rules
from trainshed.diagnosis.wording import INDENT, ONLY_HERE
from trainshed.model.events import notice
from trainshed.model.findings import Cause, Confidence, Finding, Severity

_HEADLINE = re.compile(rf"({'|'.join(Cause)})  (?:\(([a-z, ]+)\) )?(.+)")
_IN_REASON = re.compile(rf"\b({'|'.join(Cause)}): (?:\(([a-z, ]+)\) )?(.+?)\. Fix: ([^|]+)")

# What trainshed itself found wrong has the cause's id, and then its message as it was raised.
_PROBLEM_IN_REASON = re.compile(
    rf"\b(?:Client|Capacity|InternalServer)Error: ({'|'.join(Cause)}): ()(.+)"
)


def verdicts_in_log(own_lines: Iterable[str]) -> list[Finding]:
    blocks: list[tuple[re.Match[str], dict[str, list[str]]]] = []
    label = ""
    for text in own_lines:
        if headline := _HEADLINE.match(text):
            blocks.append((headline, {}))
        elif blocks and text.startswith("  "):
            label = text[: len(INDENT)].strip() or label
            blocks[-1][1].setdefault(label, []).append(text[len(INDENT) :])
    return [_finding(headline, rows) for headline, rows in blocks]


def verdict_in_reason(reason: str) -> Finding | None:
    if match := _IN_REASON.search(reason[:1024]):
        return _finding(match, {"fix": [match[4].strip()]})
    if match := _PROBLEM_IN_REASON.search(reason[:1024]):
        return _finding(match, {"fix": [all_rules()[Cause(match[1])].fix]})
    return None


def _finding(headline: re.Match[str], rows: dict[str, list[str]]) -> Finding:
    words = (headline[2] or "").split(", ")
    place, _, code = "".join(rows.get("where", [])).partition("  ")
    location = place.partition(" on ")[0]
    host = re.search(r"algo-\d+", f"{place} {headline[3]}")
    return Finding(
        cause=Cause(headline[1]),
        severity=Severity.WARNING if Severity.WARNING in words else Severity.ERROR,
        confidence=next((level for level in Confidence if level in words), Confidence.CERTAIN),
        summary=headline[3],
        host=host[0] if host else None,
        location=location if ":" in location else None,
        code=code or None,
        evidence=rows.get("why", []),
        fix="\n".join(rows.get("fix", [])),
        only_here=ONLY_HERE in words,
    )


def is_verdict_line(text: str) -> bool:
    own = text.removeprefix(notice(""))
    return own != text and bool(
        _HEADLINE.match(own) or own.startswith(("  where", "  why", "  fix", INDENT))
    )
