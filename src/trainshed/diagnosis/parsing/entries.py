"""Splits a text into log entries, whichever export it came from."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from trainshed.diagnosis.parsing.excerpt import GAP

_MESSAGE_KEYS = ("message", "@message", "log")
_JSON_FIELD = re.compile(
    r'"(@?message|log|logStreamName|@logStream)"\s*:\s*"((?:[^"\\\n]|\\.)*+)|' + re.escape(GAP)
)
_INSIGHTS_PAIR = re.compile(r'"field"\s*:\s*("@\w+")\s*,\s*"value"')
_JSON_START = re.compile(r'[{\[]\s*["{\[]')
_JSON_EVENT = re.compile(r'"@?(timestamp|ingestionTime|logStreamName|logStream)"\s*:')
_HOST = re.compile(r"algo-\d+")
_TIME = re.compile(r'"@?timestamp"\s*:\s*"?([-0-9 :.TZ]+)')


class LogEntry(NamedTuple):
    """Holds one log event, with its host and time where the export has them."""

    text: str
    host: str | None = None
    at: float | None = None


def entries(text: str) -> list[LogEntry]:
    """Splits a JSON, CSV or plain export into entries, the oldest first."""
    text = re.sub(r"(?<!\r)\r+\n", "\n", text) if "\n" in text else text.replace("\r", "\n")
    start = text.lstrip()[:8192]
    header = start.partition("\n")[0]
    if _JSON_START.match(start) and _JSON_EVENT.search(_INSIGHTS_PAIR.sub(r"\1", start)):
        text = _INSIGHTS_PAIR.sub(r"\1", text)
        # With one object a line, there may be plain lines, such as a traceback's, between them.
        parts = text.split("\n") if header.endswith("}") else [text]
        found = [entry for part in parts for entry in list(_json_events(part)) or _plain(part)]
        return _oldest_first(found, _TIME.findall(text))
    delimiter = max(",;\t", key=header.count)
    names = [name.rstrip().strip('"').removeprefix("@").lower() for name in header.split(delimiter)]
    if len(header) < 200 and len(names) > 1 and "message" in names:
        return _csv_rows(text.lstrip(), delimiter, names)
    return _plain(text)


def _plain(text: str) -> list[LogEntry]:
    return [LogEntry(line) for line in text.split("\n") if line]


def unescape(escaped: str) -> str:
    """Decodes a JSON string or a Python literal, which may have been cut short."""
    for end in range(len(escaped), max(len(escaped) - 7, -1), -1):
        with suppress(ValueError):
            return str(json.loads(f'"{escaped[:end]}"', strict=False))
    return escaped.replace("\\n", "\n").replace("\\'", "'").replace('\\"', '"')


def _json_events(text: str) -> Iterator[LogEntry]:
    """Reads events field by field, so that JSON Lines, a cut-off file and an excerpt all work."""
    fields = list(_JSON_FIELD.finditer(text))
    named = [match[1] for match in fields if match[1]]
    # The stream's name may come before its message or after it.
    stream_first = bool(named) and named[0] not in _MESSAGE_KEYS
    for index, match in enumerate(fields):
        if not match[1]:
            yield LogEntry(GAP)
        elif match[1] in _MESSAGE_KEYS:
            beside = fields[index - 1 : index] if stream_first else fields[index + 1 : index + 2]
            streams = [other[2] for other in beside if other[1] and other[1] not in _MESSAGE_KEYS]
            yield LogEntry(unescape(match[2]), _host_in("".join(streams)))


def _csv_rows(text: str, delimiter: str, names: list[str]) -> list[LogEntry]:
    column = names.index("message")
    csv.field_size_limit(2**30)
    found, times = [], []
    # Each part of an excerpt on its own, since one may end inside a quoted field.
    for part in text.replace("\r", "#015").replace("\0", "").split(GAP):
        for row in _rows(part, delimiter):
            if len(row) < len(names):
                found += [LogEntry(delimiter.join(row))] if any(row) else []
                continue
            others = row[:column] + row[len(row) - (len(names) - column - 1) :]
            message = delimiter.join(row[column : column + len(row) - len(names) + 1])
            found.append(LogEntry(message, _host_in(" ".join(others))))
            times += others[:1]
        found.append(LogEntry(GAP))
    return _oldest_first(found[1:-1], times[1:])


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader((f"{line}\n" for line in text.split("\n")), delimiter=delimiter)


def _oldest_first(found: list[LogEntry], times: list[str]) -> list[LogEntry]:
    """Reverses entries that come newest first, as Logs Insights exports them."""
    descending = len(set(times)) > 1 and times == sorted(times, reverse=True)
    return found[::-1] if descending else found


def _host_in(stream: str) -> str | None:
    match = _HOST.search(stream)
    return match[0] if match else None
