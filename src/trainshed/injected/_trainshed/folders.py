"""Lists and makes folders without recursion, which a script's 1,000 nested folders would end."""

import errno
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def files_below(root: str, too_deep: "list[str]") -> "Iterator[str]":
    """Yields the files and links below a folder, except bytecode and links to folders.

    A folder that holds paths too long for the kernel is added to `too_deep`.
    """
    unread = [root]
    while unread:
        folder = unread.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            try:
                entry.stat(follow_symlinks=False)
            except OSError as error:
                if error.errno == errno.ENAMETOOLONG:
                    too_deep.append(folder)
                continue
            if not os.path.isdir(entry.path):
                yield entry.path
            elif entry.name != "__pycache__" and not entry.is_symlink():
                unread.append(entry.path)


def walk_folders(root: str) -> "Iterator[tuple[str, list[str]]]":
    """Yields each readable folder at or below `root`, with the names of its files.

    Like `os.walk`, it enters no link and reads no file's status.
    """
    unread = [root]
    while unread:
        folder = unread.pop()
        try:
            entries = list(os.scandir(folder))
            unread += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        except OSError:
            continue
        yield folder, [entry.name for entry in entries if not entry.is_dir(follow_symlinks=False)]


def make_folders(folder: str) -> None:
    """Makes the folder at an absolute path, and those of its parents that are missing."""
    missing = []
    while not os.path.isdir(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    for path in reversed(missing):
        os.makedirs(path, exist_ok=True)
