"""A local folder as a read-only bucket."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, BinaryIO

from trainshed.config import BucketSource
from trainshed.core.findings import Cause
from trainshed.external_buckets.cache import Cache
from trainshed.external_buckets.source import (
    ExternalBucketError,
    changed_while_read,
    external_object,
)
from trainshed.store.objects.types import Progress, StoredObject, ignore_progress
from trainshed.util.units import MIB

MAX_KEY_BYTES = 1024
SMALLEST_CACHED_BYTES = MIB  # a smaller file is copied faster than the cache takes it in
SETTLED_SECONDS = 2  # the coarsest file times; a second edit within one tick wouldn't show
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


class Folder:
    """Serves a folder's files as objects, and refuses by name what it can't serve.

    Links are followed only within the folders that config.toml offers. Jobs get copies, because a
    hard link would show the user's later edits.
    """

    def __init__(self, bucket: str, settings: BucketSource, cache_root: Path) -> None:
        self._bucket = bucket
        self._root = self._resolve_folder(settings.folder or "")
        self._offered = (self._root, *map(self._resolve_folder, settings.follow_links_into))
        self._cache = Cache(cache_root, self._root)

    def find(self, key: str) -> StoredObject | None:
        if "\0" in key or {"", ".", ".."} & set(key.split("/")):
            return None
        status = self._stat(key)
        if status is None or not stat.S_ISREG(status.st_mode):
            return None
        modified = datetime.fromtimestamp(status.st_mtime, UTC)
        return external_object(self._bucket, key, status.st_size, _etag(status), modified)

    def browse(self, prefix: str, delimiter: str, after: str) -> Iterator[StoredObject | str]:
        last = after
        for key in self._keys("", prefix, after, ()):
            cut = key.find(delimiter, len(prefix)) if delimiter else -1
            name = key if cut < 0 else key[: cut + len(delimiter)]
            if name <= last:
                continue
            if cut >= 0:  # what is wrong below a common prefix shows when that is listed
                last = name
                yield name
            elif key.endswith("/"):
                raise self._cannot_list_error(key.removesuffix("/"))
            elif stored := self.find(key):
                yield stored

    def open(self, stored: StoredObject) -> BinaryIO:
        """Opens the file that `stored` describes. Raises if it was changed or replaced since."""
        try:
            file = open(self._root + stored.key, "rb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._unreadable(stored.key, error) from None
        if _etag(os.fstat(file.fileno())) != stored.etag:
            file.close()
            raise changed_while_read(stored.bucket, stored.key)
        return file

    def file(self, stored: StoredObject, progress: Progress = ignore_progress) -> Path | None:
        """Returns a cached copy for jobs to share, or None if the file is small or just changed."""
        if stored.size < SMALLEST_CACHED_BYTES:
            return None
        if cached := self._cache.find(stored):
            return cached
        status = self._stat(stored.key)
        if status is None or time.time() - status.st_ctime < SETTLED_SECONDS:
            return None
        return self._cache.provide(stored, lambda copy: self._copy(stored, copy, progress))

    def is_cached(self, stored: StoredObject) -> bool:
        return stored.size >= SMALLEST_CACHED_BYTES and self._cache.find(stored) is not None

    def _copy(self, stored: StoredObject, copy: IO[bytes], progress: Progress) -> None:
        with self.open(stored) as file:
            while block := file.read(MIB):
                copy.write(block)
                progress(len(block))
            if _etag(os.fstat(file.fileno())) != stored.etag:
                raise changed_while_read(stored.bucket, stored.key)

    def _resolve_folder(self, path: str) -> str:
        """Returns a configured folder's real path, with a final slash."""
        expanded = os.path.expanduser(path)
        if not (os.path.isabs(expanded) and os.path.isdir(expanded)):
            raise ExternalBucketError(
                f"config.toml names {path} for the bucket {self._bucket}, which isn't the absolute "
                "path of a folder."
            )
        return os.path.join(os.path.realpath(expanded), "")

    def _real_path(self, key: str) -> str | None:
        """Returns where `key` leads, or None if that is outside the offered folders."""
        path = os.path.realpath(self._root + key)
        return path if f"{path}/".startswith(self._offered) else None

    def _stat(self, key: str) -> os.stat_result | None:
        """Returns a key's file status, or None if it is missing. Raises for a bad link."""
        if (path := self._real_path(key)) is None:
            raise self._outside_link_error(key)
        try:
            return os.stat(path)
        except OSError as error:
            if error.errno in _ABSENT and not os.path.islink(self._root + key):
                return None
            raise self._unreadable(key, error) from None

    def _keys(self, folder: str, prefix: str, after: str, above: tuple[str, ...]) -> Iterator[str]:
        """Yields files' keys in order. A folder that can't be entered is yielded with its slash."""
        real = self._real_path(folder)
        if real is None or real in above or len(os.fsencode(folder)) > MAX_KEY_BYTES:
            if not folder.startswith(prefix):
                raise self._cannot_list_error(folder.removesuffix("/"))
            yield folder
            return
        try:
            with os.scandir(real) as entries:
                names = [entry.name + "/" * _is_folder(entry) for entry in entries]
        except OSError as error:
            raise self._unreadable(folder, error) from None
        for path in sorted(folder + name for name in names):
            if path != path.encode(errors="replace").decode():
                if path.startswith(prefix):
                    raise ExternalBucketError(
                        f"The name {os.fsencode(self._root + path)!r} isn't UTF-8, so it can't be "
                        "a key",
                        fix="Rename it.",
                    )
            elif not path.endswith("/"):
                yield from [path] if path.startswith(prefix) else []
            elif path.startswith(prefix[: len(path)]) and path >= after[: len(path)]:
                yield from self._keys(path, prefix, after, (*above, real))

    def _cannot_list_error(self, key: str) -> ExternalBucketError:
        """Builds the error that says why a folder can't be listed."""
        if self._real_path(key) is None:
            return self._outside_link_error(key)
        if len(os.fsencode(key)) >= MAX_KEY_BYTES:
            return ExternalBucketError(
                f"{self._root}{key[:100]}... is too deep: a key has {MAX_KEY_BYTES} bytes at most."
            )
        return ExternalBucketError(
            f"{self._root}{key} links back to a folder that holds it, so its keys would never end",
            fix="Remove that link.",
            cause=Cause.INPUT_PATH_WRONG,
        )

    def _outside_link_error(self, key: str) -> ExternalBucketError:
        """Builds the error for a link that leaves the offered folders.

        It omits the link's target, which other users shouldn't learn.
        """
        return ExternalBucketError(
            f"{self._root}{key} leads, by a link, out of the folder of the bucket {self._bucket}",
            fix=(
                "To offer what it leads to, add that folder to the list follow_links_into under "
                "the bucket in config.toml. Otherwise remove the link."
            ),
            cause=Cause.INPUT_PATH_WRONG,
            only_here=True,
        )

    def _unreadable(self, key: str, error: OSError) -> ExternalBucketError:
        path = self._root + key
        what = f"what the link {path} leads to" if os.path.islink(path) else path
        return ExternalBucketError(
            f"Can't read {what}: {error.strerror}.", cause=Cause.INPUT_PATH_WRONG, only_here=True
        )


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """Says whether an entry is a folder or a link to one.

    It doesn't raise for a broken link, which is reported only if its key is asked for.
    """
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _etag(status: os.stat_result) -> str:
    """Makes an ETag that changes with any edit, even one that keeps the size and the mtime."""
    facts = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    # With a part count, so that clients don't take it for the content's MD5.
    return f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}-1"
