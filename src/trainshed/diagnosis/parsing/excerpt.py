"""Cuts a log of any size down to its start, its end, and the pages where something goes wrong."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from trainshed.util.units import KIB

PAGE_BYTES = 16 * KIB
FIRST_PAGES = 8
LAST_PAGES = 48
KEPT_EACH_END = 3  # of the distinct appearances of each alarm
GAP = "[trainshed left out part of the log here]"
# Each costs a pass over the whole log, so they are few and broad.
ALARMS = (
    *(b"traceback (most", b"error", b"exception", b"fatal", b"killed", b"out of memory"),
    *(b"no space", b"assertion", b"nccl warn", b"timeout", b"failurereason", b"exitcode"),
)
_DIGITS = re.compile(rb"[0-9a-f]*[0-9][0-9a-f]*")


def pages(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroups chunks of any size into pages of PAGE_BYTES."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        whole = len(pending) - len(pending) % PAGE_BYTES
        yield from (pending[start : start + PAGE_BYTES] for start in range(0, whole, PAGE_BYTES))
        pending = pending[whole:]
    if pending:
        yield pending


def excerpt(chunks: Iterable[bytes]) -> str:
    """Returns the pages worth reading, with GAP between them. A short log comes back whole."""
    kept: dict[int, bytes] = {}
    recent: deque[tuple[int, bytes]] = deque(maxlen=LAST_PAGES)
    sightings = {alarm: _Sightings() for alarm in ALARMS}
    wanting_next: list[dict[int, bytes]] = []
    for number, page in enumerate(pages(chunks)):
        for window in wanting_next:
            window[number] = page
        wanting_next = []
        if number < FIRST_PAGES:
            kept[number] = page
        previous = recent[-1][1] if recent else b""
        lowered = (previous[-20:] + page).lower()
        for alarm, seen in sightings.items():
            if (at := lowered.find(alarm)) >= 0 and seen.is_new(lowered, at):
                wanting_next.append({number - 1: previous, number: page})
                seen.keep(wanting_next[-1])
        recent.append((number, page))
    for seen in sightings.values():
        for window in (*seen.first, *seen.last):
            kept |= window
    return _joined(kept | dict(recent))


class _Sightings:
    """Keeps the pages around the first and last few distinct appearances of one alarm."""

    def __init__(self) -> None:
        self.first: list[dict[int, bytes]] = []
        self.last: deque[dict[int, bytes]] = deque(maxlen=KEPT_EACH_END)
        self._shapes: deque[bytes] = deque(maxlen=64)

    def is_new(self, page: bytes, at: int) -> bool:
        """Says whether the text at `at` differs, in more than numbers, from those seen lately."""
        # For a traceback, the first line never differs.
        line = page[at : at + 400] if page[at] == ord("t") else page[at : at + 80].split(b"\n")[0]
        shape = _DIGITS.sub(b"", line)[:200]
        if shape in self._shapes:
            return False
        self._shapes.append(shape)
        return True

    def keep(self, window: dict[int, bytes]) -> None:
        (self.first if len(self.first) < KEPT_EACH_END else self.last).append(window)


def _joined(kept: dict[int, bytes]) -> str:
    parts = []
    for number in sorted(number for number in kept if number >= 0):
        if number and number - 1 not in kept:
            parts.append(f"\n{GAP}\n".encode())
        parts.append(kept[number])
    return b"".join(parts).decode("utf-8-sig", errors="replace")
