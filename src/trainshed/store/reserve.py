"""Disk space that is set aside, because on a full disk even a delete has to be written down."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainshed.model.units import MIB

RESERVE_BYTES = 16 * MIB


class Reserve:
    """A file that shrinks for a moment and grows back, so that uploads can't use its room up."""

    def __init__(self, database: Path) -> None:
        self._path = database.with_suffix(".reserve")
        self._lock = threading.Lock()
        self._borrowers = 0
        self._is_whole = False

    @contextmanager
    def room_for(self, size: int) -> Iterator[bool]:
        """Says whether the disk was short of that much."""
        with self._lock:
            lacking = size - self._free_bytes()
            if lacking > 0:
                self._is_whole = False
                with suppress(OSError):
                    os.truncate(self._path, max(self._path.stat().st_size - lacking, 0))
            self._borrowers += 1
        try:
            yield lacking > 0
        finally:
            with self._lock:
                self._borrowers -= 1
                if not (self._borrowers or self._is_whole):
                    self._refill()

    def _refill(self) -> None:
        # Not every system can allocate without writing; those do without a reserve.
        with suppress(OSError, AttributeError), self._path.open("ab") as file:
            size = min(file.tell() + self._free_bytes(), RESERVE_BYTES)
            os.posix_fallocate(file.fileno(), 0, size)
            self._is_whole = size == RESERVE_BYTES

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free
