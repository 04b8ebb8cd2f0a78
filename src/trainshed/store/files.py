"""File operations that must cope with crashes, and with whatever a job left behind."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old content or the new. Only the owner can read it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def remove_tree(path: Path) -> None:
    for _ in _walk_unlocking(path):
        pass
    shutil.rmtree(path, ignore_errors=True)


def tree_size(path: Path) -> int:
    """Bytes that removing the tree would free: files linked from elsewhere don't count."""
    total = 0
    for file in _walk_unlocking(path):
        with suppress(OSError):
            status = os.lstat(file)
            total += status.st_size if status.st_nlink == 1 else 0
    return total


def _walk_unlocking(path: Path) -> Iterator[str]:
    # Overlays and jobs, which are root in their sandbox, leave folders that we may not enter.
    for folder, subfolders, files in os.walk(path):
        for name in subfolders:
            subfolder = os.path.join(folder, name)
            if not os.path.islink(subfolder) and not os.access(
                subfolder, os.R_OK | os.W_OK | os.X_OK
            ):
                with suppress(OSError):
                    os.chmod(subfolder, 0o700)
        yield from (os.path.join(folder, name) for name in files)
