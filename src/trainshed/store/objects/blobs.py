"""The immutable files behind objects, named at random.

A new file is written under its final name and is garbage until a row names it. Its writer holds a
shared lock until then, which is how a sweep, in any process, tells it from what a crash left.
"""

import errno
import fcntl
import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from trainshed.store.objects.encryption import encrypt_blocks

BLOCK_BYTES = 1 << 20
_WRITEBACK_BYTES = 32 << 20
_MODE = 0o644
CANNOT_LINK = (errno.ENOENT, errno.EMLINK, errno.EXDEV, errno.EPERM, errno.EOPNOTSUPP)
_CANNOT_COPY_IN_KERNEL = (errno.ENOSYS, errno.EXDEV, errno.EINVAL, errno.EPERM, errno.EOPNOTSUPP)


@dataclass
class NewBlob:
    """A durable file that is removed when its `with` block ends, unless a row has claimed it."""

    name: str
    size: int = 0
    md5: str = ""  # only of a file that was written from blocks
    claimed: bool = False


class Blobs:
    """Creates, removes and garbage-collects the files that hold objects' content."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._durable_folders: set[str] = set()
        root.mkdir(parents=True, exist_ok=True)
        _sync_folder(root.parent)

    def path(self, name: str) -> Path:
        return Path(self.path_text(name))

    def path_text(self, name: str) -> str:
        return f"{self._root}/{name[:2]}/{name}"

    def write(
        self, blocks: Iterable[bytes], kms_key: bytes | None = None
    ) -> AbstractContextManager[NewBlob]:
        """Writes blocks to a new file, encrypted if a key is given.

        The blob's size and MD5 are those of the plain content.
        """

        def measured(blob: NewBlob) -> Iterator[bytes]:
            md5 = hashlib.md5(usedforsecurity=False)
            for block in blocks:
                md5.update(block)
                blob.size += len(block)
                yield block
            blob.md5 = md5.hexdigest()

        def fill(blob: NewBlob, file: BinaryIO) -> None:
            flushed = 0
            content = measured(blob)
            for block in encrypt_blocks(kms_key, blob.name, content) if kms_key else content:
                file.write(block)
                if blob.size - flushed >= _WRITEBACK_BYTES:
                    _start_writeback(file, flushed)
                    flushed = blob.size

        return self._create(fill)

    def join(self, sources: Iterable[Path]) -> AbstractContextManager[NewBlob]:
        """Concatenates files into a new one."""

        def fill(blob: NewBlob, file: BinaryIO) -> None:
            for path in sources:
                with path.open("rb") as source:
                    size = _append(source, file)
                _start_writeback(file, blob.size)
                blob.size += size

        return self._create(fill)

    @contextmanager
    def link(self, source: BinaryIO) -> Iterator[NewBlob]:
        """Hard-links an open file, or copies it if it can't be linked or has been removed."""
        fcntl.flock(source, fcntl.LOCK_SH)
        blob = NewBlob(self._new_name(), os.fstat(source.fileno()).st_size)
        if _try_link(source.name, self.path(blob.name)):
            with self._remove_unless_claimed(blob):
                self._make_durable(blob, source)
                yield blob
        else:
            with self.write(read_blocks(source, 0, blob.size)) as copy:
                yield copy

    @contextmanager
    def sweep_blocked(self) -> Iterator[None]:
        """Blocks `sweep`, so that many new files can wait for their rows without staying open."""
        with self._root_locked(fcntl.LOCK_SH):
            yield

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)

    def sweep(self, referenced: Callable[[str], set[str]], dry_run: bool) -> int:
        """Removes the files that no row names, and returns their total size.

        `referenced` returns the names in use that have a given prefix.
        """
        freed = 0
        for folder in self._root.glob("[0-9a-f][0-9a-f]"):
            with self._root_locked(fcntl.LOCK_EX):
                unnamed = set(os.listdir(folder)) - referenced(folder.name)
            for name in unnamed:
                with suppress(FileNotFoundError, BlockingIOError), open(folder / name) as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if name not in referenced(name):  # its writer may have finished meanwhile
                        freed += os.fstat(file.fileno()).st_size
                        if not dry_run:
                            os.unlink(folder / name)
        return freed

    @contextmanager
    def _root_locked(self, mode: int) -> Iterator[None]:
        descriptor = os.open(self._root, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, mode)
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def _create(self, fill: Callable[[NewBlob, BinaryIO], None]) -> Iterator[NewBlob]:
        """Creates, fills and syncs a new file, and keeps it locked until the block ends."""
        while True:
            blob = NewBlob(self._new_name())
            with self._remove_unless_claimed(blob), open(self.path_text(blob.name), "xb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                if os.fstat(file.fileno()).st_nlink == 0:
                    continue  # a sweep came between creating and locking
                fill(blob, file)
                file.flush()
                self._make_durable(blob, file)
                yield blob
                return

    @contextmanager
    def _remove_unless_claimed(self, blob: NewBlob) -> Iterator[None]:
        try:
            yield
        finally:
            if not blob.claimed:
                self.remove([blob.name])

    def _new_name(self) -> str:
        """Returns a random name, after making sure that its folder is on disk."""
        name = uuid.uuid4().hex
        if name[:2] not in self._durable_folders:
            self.path(name).parent.mkdir(exist_ok=True)
            _sync_folder(self._root)
            self._durable_folders.add(name[:2])
        return name

    def _make_durable(self, blob: NewBlob, file: BinaryIO) -> None:
        if os.fstat(file.fileno()).st_mode & 0o7777 != _MODE:
            os.fchmod(file.fileno(), _MODE)
        os.fsync(file.fileno())
        _sync_folder(os.path.dirname(self.path_text(blob.name)))


def read_blocks(file: BinaryIO, start: int, length: int) -> Iterator[bytes]:
    file.seek(start)
    for position in range(start, start + length, BLOCK_BYTES):
        yield file.read(min(BLOCK_BYTES, start + length - position))


def _try_link(source: str, target: Path) -> bool:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in CANNOT_LINK:
            raise
        return False
    return True


def _append(source: BinaryIO, target: BinaryIO) -> int:
    """Appends one file to another, in the kernel if it can, and returns the bytes copied."""
    size = 0
    if hasattr(os, "copy_file_range"):  # a Python built against glibc before 2.27 lacks it
        try:
            while copied := os.copy_file_range(source.fileno(), target.fileno(), 1 << 30):
                size += copied
        except OSError as error:
            if error.errno not in _CANNOT_COPY_IN_KERNEL:
                raise
    for block in iter(partial(source.read, BLOCK_BYTES), b""):
        size += target.write(block)
    target.flush()
    return size


def _start_writeback(file: BinaryIO, start: int) -> None:
    """Starts writing the file to disk, so that the final fsync is short.

    Dirty pages stay cached.
    """
    os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)


def _sync_folder(folder: Path | str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
