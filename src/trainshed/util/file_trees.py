"""Walks, copies and removes folder trees of any depth.

A job or an archive can nest folders deeper than Python may recurse, and under paths longer than
the kernel accepts. `os.walk`, `shutil.rmtree` and `shutil.copytree` fail on both. The functions
here use no recursion, name each file relative to its open folder, and hold few descriptors.
"""

import errno
import operator
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, NamedTuple

BLOCK_BYTES = 2**20
FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# What opening a name gives once it has been removed, or swapped for a file or a link.
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Entry(NamedTuple):
    path: str  # relative to the folder that was walked
    name: str
    folder_fd: int  # valid until the walk moves on
    status: os.stat_result


class Cursor:
    """Holds a folder open, and moves down into subfolders and back up, never through a link."""

    def __init__(self, top_fd: int) -> None:
        self.fd = os.open(".", FOLDER_FLAGS, dir_fd=top_fd)
        self.names: list[str] = []  # of the folders from the top down to this one
        self._top_fd = top_fd
        self._ancestors: list[os.stat_result] = []

    def close(self) -> None:
        os.close(self.fd)

    def move_to(self, names: Sequence[str], create: bool = False) -> int:
        """Goes to the folder at these names below the top. Returns how many folders it created."""
        created = 0
        shared = sum(1 for _ in takewhile(bool, map(operator.eq, self.names, names)))
        while len(self.names) > shared:
            self.leave()
        for name in names[len(self.names) :]:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=self.fd)
                    created += 1
            self.enter(name)
        return created

    def create_file(self, name: str) -> IO[bytes]:
        """Opens an empty file in this folder for writing."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        return open(os.open(name, flags, 0o666, dir_fd=self.fd), "wb")

    def enter(self, name: str) -> None:
        parent = os.fstat(self.fd)
        self._replace(os.open(name, FOLDER_FLAGS, dir_fd=self.fd))
        self.names.append(name)
        self._ancestors.append(parent)

    def leave(self) -> None:
        """Goes up one level, or to the nearest ancestor still in place if folders have moved."""
        self.names.pop()
        parent = self._ancestors.pop()
        with suppress(OSError):
            if os.path.samestat(parent, os.stat("..", dir_fd=self.fd)):
                self._replace(os.open("..", FOLDER_FLAGS, dir_fd=self.fd))
                if os.path.samestat(parent, os.fstat(self.fd)):
                    return
        names, self.names, self._ancestors = self.names, [], []
        self._replace(os.open(".", FOLDER_FLAGS, dir_fd=self._top_fd))
        with _ignoring(_GONE):
            for name in names:
                self.enter(name)

    def _replace(self, fd: int) -> None:
        os.close(self.fd)
        self.fd = fd


@contextmanager
def cursor_at(top: Path | str) -> Iterator[Cursor]:
    """Opens a cursor whose top is the folder at a path."""
    top_fd = os.open(top, FOLDER_FLAGS)
    try:
        with closing(Cursor(top_fd)) as cursor:
            yield cursor
    finally:
        os.close(top_fd)


def walk(
    top_fd: int,
    *,
    skip_unreadable: bool = True,
    after_folder: Callable[[str, int], None] | None = None,
) -> Iterator[Entry]:
    """Yields everything below an open folder, each folder before its contents.

    Links aren't followed, even if swapped in meanwhile, and what vanishes is skipped.
    `after_folder` gets each subfolder's name and its parent's descriptor once it has been walked.
    """
    skipped = (*_GONE, errno.EACCES) if skip_unreadable else _GONE
    cursor, prefix = Cursor(top_fd), ""
    unvisited: list[list[str]] = []  # subfolders, for each level down to the cursor

    def enter_next() -> bool:
        nonlocal prefix
        while unvisited:
            if unvisited[-1]:
                with _ignoring(skipped):
                    cursor.enter(unvisited[-1].pop())
                    prefix += f"{cursor.names[-1]}/"
                    return True
                continue
            unvisited.pop()
            if not unvisited:
                break
            name = cursor.names[-1]
            cursor.leave()
            if len(cursor.names) + 1 < len(unvisited):  # an ancestor has gone
                del unvisited[len(cursor.names) + 1 :]
                prefix = "".join(f"{ancestor}/" for ancestor in cursor.names)
                continue
            prefix = prefix[: -len(name) - 1]
            if after_folder:
                after_folder(name, cursor.fd)
        return False

    try:
        while True:
            subfolders = []
            for name in _names_in(cursor.fd):
                try:
                    status = os.lstat(name, dir_fd=cursor.fd)
                except OSError as error:
                    if error.errno not in skipped:
                        raise
                    continue
                yield Entry(prefix + name, name, cursor.fd, status)
                if stat.S_ISDIR(status.st_mode):
                    subfolders.append(name)
            unvisited.append(subfolders[::-1])
            if not enter_next():
                return
    finally:
        cursor.close()


def walk_path(top: Path | str) -> Iterator[Entry]:
    """Walks the folder at a path. Yields nothing if it is missing, unreadable or a link."""
    try:
        top_fd = os.open(top, FOLDER_FLAGS)
    except OSError:
        return
    try:
        yield from walk(top_fd)
    finally:
        os.close(top_fd)


def copy_tree(source: Path | str, target: Path, check_stop: Callable[[], None]) -> None:
    """Copies a folder's contents into another, with links as links.

    `check_stop` is called for each entry and each block, and raises to give up.
    """
    target.mkdir(parents=True, exist_ok=True)
    with cursor_at(os.path.realpath(source)) as top, cursor_at(target) as copy:
        for entry in walk(top.fd, skip_unreadable=False):
            check_stop()
            copy.move_to(entry.path.split("/")[:-1])
            if stat.S_ISDIR(entry.status.st_mode):
                with suppress(FileExistsError):
                    os.mkdir(entry.name, dir_fd=copy.fd)
                mode = stat.S_IMODE(entry.status.st_mode) | stat.S_IRWXU
                os.chmod(entry.name, mode, dir_fd=copy.fd)
            else:
                copy_file(entry, copy, entry.name, check_stop)


def copy_file(source: Entry, folder: Cursor, name: str, check_stop: Callable[[], None]) -> None:
    """Copies a file with its mode and times, or a link as a link. Other kinds are left out."""
    status = source.status
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source.name, dir_fd=source.folder_fd), name, dir_fd=folder.fd)
    elif stat.S_ISREG(status.st_mode):
        fd = os.open(source.name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=source.folder_fd)
        with open(fd, "rb") as content, folder.create_file(name) as copy:
            copy_blocks(content, copy, check_stop)
            os.chmod(copy.fileno(), stat.S_IMODE(status.st_mode))
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def copy_blocks(source: IO[bytes], target: IO[bytes], check_stop: Callable[[], None]) -> None:
    """Copies the rest of an open file, and flushes the copy."""
    while block := source.read(BLOCK_BYTES):
        target.write(block)
        check_stop()
    target.flush()


def make_folders(folder: Path) -> None:
    """Makes a folder and those of its parents that are missing, however many they are."""
    missing = list(takewhile(lambda path: not path.is_dir(), chain([folder], folder.parents)))
    for path in reversed(missing):
        path.mkdir(exist_ok=True)


def holds_content(top: Path | str) -> bool:
    """Tells whether a tree has a file that isn't empty."""
    statuses = (entry.status for entry in walk_path(top))
    return any(stat.S_ISREG(status.st_mode) and status.st_size for status in statuses)


def remove_tree(top: Path | str) -> None:
    """Removes a folder and as much of its contents as can be. A missing folder is no error."""

    def remove_folder(name: str, parent_fd: int) -> None:
        with suppress(OSError):
            os.rmdir(name, dir_fd=parent_fd)

    for entry in _files_unlocking(top, remove_folder):
        with suppress(OSError):
            os.unlink(entry.name, dir_fd=entry.folder_fd)
    with suppress(OSError):
        os.rmdir(top)


def tree_size(top: Path | str) -> int:
    """Counts the bytes that removing a tree would free, so not files linked from elsewhere."""
    statuses = (entry.status for entry in _files_unlocking(top))
    return sum(status.st_size for status in statuses if status.st_nlink == 1)


def _files_unlocking(
    top: Path | str, after_folder: Callable[[str, int], None] | None = None
) -> Iterator[Entry]:
    """Yields all but the folders, which it first opens up to their owner.

    Overlays and jobs, which are root in their sandbox, leave folders that we may not enter.
    """
    try:
        _unlock(os.fspath(top), None, os.lstat(top))
        top_fd = os.open(top, FOLDER_FLAGS)
    except OSError:
        return
    try:
        for entry in walk(top_fd, after_folder=after_folder):
            if stat.S_ISDIR(entry.status.st_mode):
                _unlock(entry.name, entry.folder_fd, entry.status)
            else:
                yield entry
    finally:
        os.close(top_fd)


def _unlock(name: str, parent_fd: int | None, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
        with suppress(OSError):
            os.chmod(name, stat.S_IRWXU, dir_fd=parent_fd)


def _names_in(folder_fd: int) -> list[str]:
    """Lists a folder's subfolders, then the rest, each in order of name."""
    with suppress(FileNotFoundError), os.scandir(folder_fd) as entries:
        found = [(not entry.is_dir(follow_symlinks=False), entry.name) for entry in entries]
        return [name for _, name in sorted(found)]
    return []


@contextmanager
def _ignoring(numbers: tuple[int, ...]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in numbers:
            raise
