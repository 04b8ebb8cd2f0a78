"""Writes the file of numbered events that the server reads, now or whenever it is next up."""

import os
import threading
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from msgspec import json

from trainshed.core.events import EVENTS_VERSION, Event, EventRecord, Output, notice
from trainshed.util.full_disk import is_disk_full
from trainshed.util.units import MIB

MAX_BACKLOG_BYTES = 16 * MIB
BATCH_BYTES = 2 * MIB
RETRY_SECONDS = 0.2


def read_lines(path: Path, offset: int) -> list[bytes]:
    """Reads a batch of an event log's lines from `offset`, and leaves a half-written one unread."""
    with suppress(FileNotFoundError):
        if path.stat().st_size > offset:
            with path.open("rb") as event_log:
                event_log.seek(offset)
                return whole_lines(event_log)
    return []


def whole_lines(event_log: BinaryIO) -> list[bytes]:
    """Reads up to the first half-written line, whose end might otherwise pass for a line."""
    return list(takewhile(lambda line: line.endswith(b"\n"), event_log.readlines(BATCH_BYTES)))


class EventLog:
    """Appends events to an attempt's event log, and notifies the server of them.

    While the disk is full, events wait in memory, so that limits are still enforced.
    """

    def __init__(self, path: Path, attempt: int, notify_fd: int | None = None) -> None:
        self._file = path.open("ab", buffering=0)
        self._attempt = attempt
        self._notify_fd = notify_fd
        self._count = 0
        self._backlog = bytearray()
        self._written = threading.Condition()
        if notify_fd is not None:
            os.set_blocking(notify_fd, False)

    def close(self) -> None:
        self.flush()
        self._file.close()

    def flush(self) -> None:
        """Waits for the disk to take every event."""
        with self._written:
            self._written.wait_for(lambda: not self._backlog)

    def record(self, event: Event) -> None:
        with self._written:
            if isinstance(event, Output):  # the script waits with us, and no line is dropped
                self._written.wait_for(lambda: len(self._backlog) < MAX_BACKLOG_BYTES)
            self._count += 1
            record = EventRecord(EVENTS_VERSION, self._attempt, self._count, time.time(), event)
            retrying = bool(self._backlog)
            self._backlog += json.encode(record) + b"\n"
            if not (retrying or self._write()):
                threading.Thread(target=self._retry, daemon=True).start()

    def tell(self, host: str, text: str) -> None:
        """Puts a line of ours in a host's log."""
        printable = text.encode(errors="replace").decode()  # file names may not be UTF-8
        self.record(Output(host, notice(printable).splitlines()))

    def _write(self) -> bool:
        """Writes the backlog, and returns whether the disk took all of it."""
        try:
            while self._backlog:
                del self._backlog[: self._file.write(self._backlog)]
        except OSError as error:
            if not is_disk_full(error):
                self._backlog.clear()  # or `flush` would wait for ever
                raise
        finally:
            self._written.notify_all()
        if self._notify_fd is not None:
            with suppress(BlockingIOError):  # nobody is listening, and the FIFO is full
                os.write(self._notify_fd, b".")
        return not self._backlog

    def _retry(self) -> None:
        while True:
            time.sleep(RETRY_SECONDS)
            with self._written:
                if self._write():
                    return
