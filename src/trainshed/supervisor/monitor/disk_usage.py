"""Measures what takes up a host's disk."""

import re
import stat
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from trainshed.core.workspace import HostFolder
from trainshed.util.file_trees import Entry, walk_path

MAX_MODEL_ENTRIES = 20_000  # it is looked at every few seconds
_NUMBERED_SAVE = re.compile(r"(?i)(?:^|/)[^/]{0,80}?(?:checkpoint|ckpt|epoch|step)[^/\d]{0,9}\d+")


def model_contents(folder: HostFolder) -> tuple[int, int]:
    """Returns the model folder's size in bytes, and how many numbered checkpoints it holds."""
    size, saves = 0, set()
    for entry in islice(_files(folder.model), MAX_MODEL_ENTRIES):
        size += entry.status.st_size
        if match := _NUMBERED_SAVE.search(entry.path):
            saves.add(entry.path[: match.end()])
    return size, len(saves)


def largest_folders(folder: HostFolder) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for entry in _files(folder.root):
        parts = entry.path.encode(errors="replace").decode().split("/", 3)[:-1]
        sizes["/" + "/".join(parts[:3])] += entry.status.st_blocks * 512
    changed = sum(entry.status.st_blocks * 512 for entry in _files(folder.overlays))
    sizes["what the job installed or wrote into its channels"] = changed
    return {name: size for name, size in sizes.most_common(3) if size > 2**20}


def _files(root: Path) -> Iterator[Entry]:
    return (entry for entry in walk_path(root) if stat.S_ISREG(entry.status.st_mode))
