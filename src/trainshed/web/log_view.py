"""A window on a log of any length: searched, with progress bars folded and colours as classes."""

import re
import threading
from array import array
from bisect import bisect_left
from functools import lru_cache

from starlette.responses import JSONResponse, Response

from trainshed.diagnosis.wording import printable
from trainshed.model.errors import UserError
from trainshed.model.events import notice
from trainshed.model.job import Job
from trainshed.model.text import shorten
from trainshed.store.logs import Line, LogStore, Stream
from trainshed.web.visits import Visit

MAX_ROWS, MAX_CHARACTERS = 500, 4000
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]{0,2000}(\x07|\x1b\\))")
_BAR = re.compile(r"\d%\||\[=*>?\.*\] - |━━")
_FULL = re.compile(r"100%|\b(\d{1,12})/\1 (\[=|\S{0,9}━)")
_BAR_LABEL = re.compile(r"[^\d\r]*")

Row = tuple[int, int, list[tuple[str, str]]]  # its line's number and time, and classed pieces


class View:
    """Which lines are rows. It reads only what has been added since it was last asked."""

    def __init__(self, wanted: str, folds: bool) -> None:
        self._wanted, self._folds = wanted.lower(), folds
        self._lock = threading.Lock()
        self._read = 0
        self._bar: str | None = None
        self.numbers = array("L")

    def catch_up(self, logs: LogStore, stream: Stream) -> None:
        with self._lock:
            for number, _, text in logs.read(stream, self._read, stream.lines):
                self._read = number + 1
                if self._wanted and self._wanted not in _plain(text).lower():
                    continue
                before, self._bar = self._bar, _label_of_bar(text) if self._folds else None
                if self._bar is not None and self._bar == before:
                    self.numbers[-1] = number
                else:
                    self.numbers.append(number)
                if self._bar is not None and _FULL.search(text.rstrip("\r").rpartition("\r")[2]):
                    self._bar = None  # the next epoch's is another bar


def lines(visit: Visit) -> Response:
    """From the row `start`, or around `line`, or else the last ones."""
    job, logs = visit.job(), visit.logs
    stream, wanted = stream_of(logs, job, visit.text("host")), visit.text("q")[:200]
    view = _view(stream.id, wanted, visit.text("bars") != "all", visit.viewer.owns(job))
    view.catch_up(logs, stream)
    total, size = len(view.numbers), min(visit.number("count") or 100, MAX_ROWS)
    start, line, found = visit.number("start"), visit.number("line"), None
    if line is not None:
        found = min(bisect_left(view.numbers, line - 1), max(total - 1, 0))
        start = max(found - size // 2, 0)
    start = max(total - size, 0) if start is None else start
    rows = [row_of(each, wanted) for each in logs.pick(stream, view.numbers[start : start + size])]
    reply = {"total": total, "start": start, "rows": rows, "found": found}
    return JSONResponse(reply | {"lines": stream.lines, "ended": job.state.status.ended})


def stream_of(logs: LogStore, job: Job, host: str) -> Stream:
    streams = dict(
        zip((each.name for each in job.spec.hosts), logs.streams_of(job.id), strict=True)
    )
    if host and host not in streams:
        raise UserError(f"{job.spec.name} has no host {host}.")
    return streams[host or job.spec.hosts[0].name]


def row_of(line: Line, wanted: str = "") -> Row:
    text = shorten(line.text.rstrip("\r").rpartition("\r")[2], MAX_CHARACTERS)
    pieces = (
        _coloured(text)
        if "\x1b" in text
        else [(text, "ours" if text.startswith(notice("")) else "")]
    )
    marked = [
        (printable(part.expandtabs()), f"{kind} hit" if index % 2 else kind)
        for piece, kind in pieces
        for index, part in enumerate(
            re.split(f"({re.escape(wanted)})", piece, flags=re.I) if wanted else [piece]
        )
        if part
    ]
    return line.number + 1, line.at_ms, marked


@lru_cache(maxsize=16)
def _view(stream_id: int, wanted: str, folds: bool, is_owner: bool) -> View:
    """An owner's search also finds secrets, so its view is never given to anyone else."""
    return View(wanted, folds)


def _plain(text: str) -> str:
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def _label_of_bar(text: str) -> str | None:
    """What it says before its first number, or None if it is no progress bar."""
    if not (
        "\r" in text or (("%|" in text or "] - " in text or "━" in text) and _BAR.search(text))
    ):
        return None
    label = _BAR_LABEL.match(_plain(text).rstrip("\r").rpartition("\r")[2])
    return label[0].strip() if label else ""


def _coloured(text: str) -> list[tuple[str, str]]:
    from rich.color import ColorSystem
    from rich.style import Style
    from rich.text import Text

    decoded, pieces, done = Text.from_ansi(text), [], 0
    for start, end, style in decoded.spans:
        classes = []
        if isinstance(style, Style):
            colour = style.color and style.color.downgrade(ColorSystem.STANDARD).number
            classes = [f"c{colour % 8}"] if colour is not None else []
            classes += ["bold"] if style.bold else []
        pieces += [(decoded.plain[done:start], ""), (decoded.plain[start:end], " ".join(classes))]
        done = end
    return [*pieces, (decoded.plain[done:], "")]
