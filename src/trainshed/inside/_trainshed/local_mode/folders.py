"""Which of the user's files Docker would have shown to a container."""

import os
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from .server import say

# A mount costs nothing and a copy does, so what is merely nearby is sent only up to this.
NEARBY_BYTES, NEARBY_FILES = 256 * 2**20, 20_000
_CLUTTER = (".git", "__pycache__", ".ipynb_checkpoints")


def local_path(uri: str) -> "str | None":
    """None for S3. As in the SDK, `file://data` and `file:./data` are relative."""
    scheme = urlsplit(uri).scheme
    if scheme == "s3":
        return None
    if scheme not in ("file", ""):
        raise ValueError(f"{uri} must begin with s3:// or file://.")
    path = uri.partition(":")[2] if scheme else uri
    return os.path.abspath(path[2:] if scheme and path.startswith("//") else path)


def data_files(path: str) -> "dict[str, str]":
    """Name -> path. For a file, local mode mounts the folder that it is in."""
    if os.path.isdir(path):
        return dict(_walk(path, lambda folder: False, _refuse))
    if not os.path.exists(path):
        raise RuntimeError(f"Invalid data source: {path} does not exist.")
    folder, name = os.path.split(path)
    nearby = _if_few(each for each in _walk(folder, _is_clutter) if each[0] != name)
    if nearby is None:
        say(f"{folder} is large, so the job gets only {name} from it.")
    return {name: path, **(nearby or {})}


def code_files(folder: str, data: "list[str]") -> "dict[str, str]":
    """With no source_dir this is often a whole project, with `data` inside it."""
    if not os.path.isdir(folder):
        raise RuntimeError(f"Invalid source_dir: {folder} is not a folder.")
    files = _if_few(_walk(folder, _is_clutter))
    if files is not None:
        return files
    within = [path for path in data if path.startswith(os.path.join(folder, ""))]
    omitted = f", without {', '.join(within)}" if within else ""
    say(f"{folder} is large, and is being copied as the job's code{omitted}.")
    files = dict(_walk(folder, lambda path: _is_clutter(path) or path in within))
    return {name: path for name, path in files.items() if path not in within}


def _if_few(files: "Iterator[tuple[str, str]]") -> "dict[str, str] | None":
    found, size = {}, 0
    for name, path in files:
        found[name] = path
        size += os.path.getsize(path)
        if size > NEARBY_BYTES or len(found) > NEARBY_FILES:
            return None
    return found


def _is_clutter(folder: str) -> bool:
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
    """Links are followed, except back up."""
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
