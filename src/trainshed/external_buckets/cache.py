"""A cache of downloaded objects, by ETag. An entry appears only once it is complete."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import filelock

from trainshed.store.objects.types import StoredObject


class Cache:
    """Keeps one version of each object from one S3 endpoint or folder."""

    def __init__(self, root: Path, origin: str) -> None:
        self._root = root
        self._origin = origin

    def find(self, stored: StoredObject) -> Path | None:
        """Returns an object's cached file, if there is one, and marks it as recently used."""
        path = self._path(stored)
        with suppress(FileNotFoundError):
            if path.stat().st_size == stored.size:
                os.utime(path.parent)  # `gc` goes by when it was last used
                return path
        return None

    def provide(self, stored: StoredObject, download: Callable[[IO[bytes]], None]) -> Path:
        """Returns an object's cached file, downloading it once however many threads ask."""
        path = self._path(stored)
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_name("lock")):
            if self.find(stored):
                return path
            for older in path.parent.iterdir():
                if older.name != "lock":
                    older.unlink()
            with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
                download(draft)
                draft.flush()
                os.fchmod(draft.fileno(), 0o644)
                os.fsync(draft.fileno())
                path.hardlink_to(draft.name)
        return path

    def _path(self, stored: StoredObject) -> Path:
        names = (repr((self._origin, stored.bucket, stored.key)), stored.etag)
        return self._root.joinpath(*(hashlib.sha256(n.encode()).hexdigest()[:32] for n in names))
