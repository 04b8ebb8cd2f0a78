"""Looks on the hosts' disks, while they still exist, for a path that the job couldn't find."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path, PurePosixPath

from trainshed.core.evidence import Lookup
from trainshed.core.plan import FolderInput, HostPlan
from trainshed.core.spec import ML_ROOT
from trainshed.core.workspace import Workspace
from trainshed.util.file_trees import walk_path

SHOWN_ENTRIES = 8
SEARCHED_FILES = 20_000
LONGEST_PATH = 4096  # no program can have meant a longer one
DATA = f"{ML_ROOT}/input/data"


class HostDisk:
    """Finds a host's files by the paths that the job had for them."""

    def __init__(self, plan: HostPlan, workspace: Workspace) -> None:
        channels = [channel for channel in plan.inputs if isinstance(channel, FolderInput)]
        self._roots = {
            channel.path or f"{DATA}/{channel.channel}": Path(channel.folder)
            for channel in channels
        }
        self._roots = dict(sorted(self._roots.items(), reverse=True))  # one may lie in another
        self._roots["/"] = workspace.host(plan.name).root

    def find(self, path: PurePosixPath) -> Path | None:
        for inside, root in self._roots.items():
            if path.is_relative_to(inside):
                outside = root / path.relative_to(inside)
                # The job's links may point anywhere on the machine.
                within = Path(os.path.realpath(outside)).is_relative_to(root.resolve())
                return outside if within and os.path.exists(outside) else None
        return None

    def files(self) -> Iterator[str]:
        for inside, root in self._roots.items():
            top = f"{root}{ML_ROOT}" if inside == "/" else str(root)
            shown = inside.rstrip("/") + top.removeprefix(str(root))
            yield from (f"{shown}/{entry.path}" for entry in walk_path(top))


def look_up(path: str, cwd: str, host: str, disks: dict[str, HostDisk]) -> Lookup:
    """Says which hosts have the path, and what is near it or like it on `host`."""
    wanted = PurePosixPath(os.path.normpath(os.path.join(cwd, path.replace("\0", ""))))
    lookup = Lookup(path, [name for name, disk in disks.items() if disk.find(wanted)])
    if (disk := disks.get(host)) is None:  # it is on another node
        return lookup
    for parent in wanted.parents[:-1]:
        if (folder := disk.find(parent)) and os.path.isdir(folder) and os.access(folder, os.R_OK):
            names = sorted(map(_printable, os.listdir(folder)))
            lookup.nearest_folder, lookup.entries = str(parent), names[:SHOWN_ENTRIES]
            if len(names) > SHOWN_ENTRIES:
                lookup.entries.append(f"and {len(names) - SHOWN_ENTRIES:,} more")
            break
    searched = islice(disk.files(), SEARCHED_FILES)
    known = [_printable(name) for name in searched if len(name) <= LONGEST_PATH]
    same_name = [name for name in known if name.lower().endswith(f"/{wanted.name.lower()}")]
    beside = [name for name in known if name.rpartition("/")[0] == str(wanted.parent)]
    names = get_close_matches(
        wanted.name, [name.rpartition("/")[2] for name in beside[:2000]], 1, 0.8
    )
    candidates = same_name if len(same_name) < 4 else []
    lookup.similar = next(iter([*candidates, *(f"{wanted.parent}/{name}" for name in names)]), None)
    return lookup


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()
