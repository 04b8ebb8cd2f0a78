"""Turns what a host prints into log lines."""

import codecs
import fcntl
import os
import select
import time
from collections import deque
from contextlib import suppress

from trainshed.core.events import Output
from trainshed.supervisor.event_log import EventLog
from trainshed.util.pacing import GrowingInterval
from trainshed.util.units import KIB, MIB

MAX_LINE_CHARACTERS = 256 * KIB  # longer lines are split
LINES_PER_EVENT = 10_000  # the server reads whole events, and each line costs it memory
UNFINISHED_LINE_SECONDS = 2
BATCH_SECONDS = 0.02
LONGEST_BATCH_SECONDS = 0.5  # for a lone host, whose lines need no ordering among others'
BATCH_BYTES = 128 * KIB  # a small part of the pipe, which must not fill while lines gather
RECENT_TRACEBACK_SECONDS = 30
TRACEBACK = "Traceback (most recent call last)"


class OutputReader:
    """Reads a host's output and records it as lines. It keeps the last few for diagnosis."""

    def __init__(self, host: str, event_log: EventLog, is_alone: bool = False) -> None:
        self._host = host
        self._event_log = event_log
        longest = LONGEST_BATCH_SECONDS if is_alone else BATCH_SECONDS
        self._batch = GrowingInterval(BATCH_SECONDS, longest)
        self.total_bytes = 0
        self.last_heard = time.monotonic()
        self._last_lines: deque[str] = deque(maxlen=60)
        self._tracebacks: deque[float] = deque(maxlen=100)

    @property
    def last_lines(self) -> list[str]:
        return [line.rpartition("\r")[2][:2000] for line in self._last_lines]

    def first_recent_traceback(self) -> float | None:
        """Returns when the host printed the first of its recent tracebacks, if it has any."""
        since = time.time() - RECENT_TRACEBACK_SECONDS
        return next((at for at in list(self._tracebacks) if at > since), None)

    def read_to_end(self, fd: int) -> None:
        with suppress(OSError):  # a larger pipe, so that the pause below never holds the job up
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, MIB)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        end_of_output = select.poll()
        end_of_output.register(fd, select.POLLHUP)
        pending, shown_at = "", time.monotonic()
        pause, bytes_before_pause = BATCH_SECONDS, 0
        while data := os.read(fd, MIB):
            self.total_bytes += len(data)
            self.last_heard = time.monotonic()
            *lines, pending = (pending + decoder.decode(data)).split("\n")
            if not lines and time.monotonic() - shown_at >= UNFINISHED_LINE_SECONDS:
                # A progress bar redraws itself for hours and never ends its line.
                drawn, redraw, drawing = pending.rpartition("\r")
                if drawn and drawing:
                    lines, pending = [drawn], redraw + drawing
            if len(pending) > MAX_LINE_CHARACTERS:
                whole = (len(pending) - 1) // MAX_LINE_CHARACTERS * MAX_LINE_CHARACTERS
                lines.append(pending[:whole])
                pending = pending[whole:]
            if lines:
                self._record(lines)
                shown_at = time.monotonic()
            if len(data) < 32 * KIB:
                until_full = pause * BATCH_BYTES / (self.total_bytes - bytes_before_pause)
                pause = min(max(until_full, BATCH_SECONDS), self._batch.seconds())
                bytes_before_pause = self.total_bytes
                end_of_output.poll(1000 * pause)  # lets lines gather
        if pending := pending + decoder.decode(b"", final=True):
            self._record([pending])

    def _record(self, lines: list[str]) -> None:
        pieces = [
            line[start : start + MAX_LINE_CHARACTERS]
            for line in (line.removesuffix("\r") for line in lines)
            for start in range(0, len(line) or 1, MAX_LINE_CHARACTERS)
        ]
        if any(TRACEBACK in piece for piece in pieces):
            self._tracebacks.append(time.time())
        self._last_lines.extend(pieces)
        for start in range(0, len(pieces), LINES_PER_EVENT):
            self._event_log.record(Output(self._host, pieces[start : start + LINES_PER_EVENT]))
