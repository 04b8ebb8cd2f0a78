"""Which of the user's files Docker would have shown to a container."""

import os
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from .server import say

# Docker's mounts are free and our copies aren't, so files that merely lie beside the one asked for
# are sent only up to these limits.
NEARBY_BYTES = 256 * 2**20
NEARBY_FILES = 20_000
_CLUTTER = (".git", "__pycache__", ".ipynb_checkpoints")


def local_path(uri: str) -> "str | None":
    """Returns the absolute path for a file URI, or None for an S3 one.

    As in the SDK, `file://data` and `file:./data` are relative.
    """
    scheme = urlsplit(uri).scheme
    if scheme == "s3":
        return None
    if scheme not in ("file", ""):
        raise ValueError(f"{uri} must begin with s3:// or file://.")
    path = uri.partition(":")[2] if scheme else uri
    return os.path.abspath(path[2:] if scheme and path.startswith("//") else path)


def data_files(path: str) -> "dict[str, str]":
    """Maps the name of each file that a channel gets to its path.

    For a single file, local mode mounts its whole folder, so the files beside it are included
    unless they are too large.
    """
    if os.path.isdir(path):
        return dict(_walk(path, lambda folder: False, _refuse))
    if not os.path.exists(path):
        raise RuntimeError(f"Invalid data source: {path} does not exist.")
    folder, name = os.path.split(path)
    nearby = _within_limits(each for each in _walk(folder, _is_clutter) if each[0] != name)
    if nearby is None:
        say(f"{folder} is large, so the job gets only {name} from it.")
    return {name: path, **(nearby or {})}


def code_files(folder: str, data: "list[str]") -> "dict[str, str]":
    """Maps the name of each file in a code folder to its path.

    With no source_dir this is often a whole project, so if it is large the `data` paths inside it
    are left out.
    """
    if not os.path.isdir(folder):
        raise RuntimeError(f"Invalid source_dir: {folder} is not a folder.")
    files = _within_limits(_walk(folder, _is_clutter))
    if files is not None:
        return files
    within = [path for path in data if path.startswith(os.path.join(folder, ""))]
    omitted = f", without {', '.join(within)}" if within else ""
    say(f"{folder} is large, and is being copied as the job's code{omitted}.")
    files = dict(_walk(folder, lambda path: _is_clutter(path) or path in within))
    return {name: path for name, path in files.items() if path not in within}


def _within_limits(files: "Iterator[tuple[str, str]]") -> "dict[str, str] | None":
    """Collects the files into a dict, or returns None if they are too many or too large."""
    found = {}
    size = 0
    for name, path in files:
        found[name] = path
        size += os.path.getsize(path)
        if size > NEARBY_BYTES or len(found) > NEARBY_FILES:
            return None
    return found


def _is_clutter(folder: str) -> bool:
    """Says whether a folder is a Python environment, a cache or git's own."""
    signs = (os.path.join(folder, name) for name in ("pyvenv.cfg", "conda-meta"))
    return os.path.basename(folder) in _CLUTTER or any(map(os.path.exists, signs))


def _leave_out(path: str) -> None:
    say(f"{path} can't be read, and is left out.")


def _refuse(path: str) -> None:
    """Stops a job that would run on part of its data."""
    problem = "is a link to nothing" if not os.path.exists(path) else "can't be read"
    raise RuntimeError(f"Invalid data source: {path} {problem}.")


def _walk(
    folder: str,
    skips: "Callable[[str], bool]",
    on_unreadable: "Callable[[str], None]" = _leave_out,
    above: "tuple[str, ...]" = (),
) -> "Iterator[tuple[str, str]]":
    """Yields each file's relative name and path. It follows links, except to a folder above."""
    real = os.path.realpath(folder)
    for name in [] if real in above else sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if not os.access(path, os.R_OK):
            on_unreadable(path)
        elif os.path.isfile(path):
            yield name, path
        elif os.path.isdir(path) and not skips(path):
            for inner, file in _walk(path, skips, on_unreadable, (*above, real)):
                yield f"{name}/{inner}", file
