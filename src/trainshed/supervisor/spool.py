"""The file of numbered events that the server reads, now or whenever it is next up."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from msgspec import json

from trainshed.model.events import EVENTS_VERSION, Event, Output, Record, notice


class Spool:
    def __init__(self, path: Path, attempt: int, doorbell_fd: int | None = None) -> None:
        self._file = path.open("ab")
        self._attempt = attempt
        self._doorbell_fd = doorbell_fd
        self._count = 0
        self._lock = threading.Lock()
        if doorbell_fd is not None:
            os.set_blocking(doorbell_fd, False)

    def close(self) -> None:
        self._file.close()

    def record(self, event: Event) -> None:
        with self._lock:
            self._count += 1
            record = Record(EVENTS_VERSION, self._attempt, self._count, time.time(), event)
            self._file.write(json.encode(record) + b"\n")
            self._file.flush()
        if self._doorbell_fd is not None:
            with suppress(BlockingIOError):  # nobody is listening, and the bell has rung enough
                os.write(self._doorbell_fd, b".")

    def tell(self, host: str, text: str) -> None:
        """Puts a line of ours in a host's log."""
        printable = text.encode(errors="replace").decode()  # file names may not be UTF-8
        self.record(Output(host, notice(printable).splitlines()))
