"""Disk space that is set aside, because on a full disk even a delete needs a database write."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainshed.util.units import MIB

RESERVE_BYTES = 16 * MIB


class DiskReserve:
    """Holds disk space in a file, where uploads can't take it, and frees it briefly on demand."""

    def __init__(self, database: Path) -> None:
        self._path = database.with_suffix(".reserve")
        self._lock = threading.Lock()
        self._borrowers = 0
        self._is_whole = False

    @contextmanager
    def room_for(self, size: int) -> Iterator[bool]:
        """Makes room for `size` bytes during the block, and yields whether the disk lacked it."""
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
        # If this fails, the next commit tries again.
        with suppress(OSError), self._path.open("ab") as file:
            size = min(file.tell() + self._free_bytes(), RESERVE_BYTES)
            os.posix_fallocate(file.fileno(), 0, size)
            self._is_whole = size == RESERVE_BYTES

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free
