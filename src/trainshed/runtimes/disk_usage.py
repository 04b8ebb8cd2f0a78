"""Measures the disk space that builds take, and removes those that are no longer needed."""

import os
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from trainshed.runtimes.cache import RuntimeCache, try_lock
from trainshed.util.file_trees import remove_tree, walk_path


@dataclass(frozen=True)
class InstalledRuntime:
    """Describes one runtime that is on disk."""

    name: str
    path: Path  # its prefix
    size: int  # bytes, counting files that it shares with other runtimes
    last_used: datetime
    complete: bool


def installed(runtime_cache: RuntimeCache) -> list[InstalledRuntime]:
    """Lists the runtimes on disk with their sizes, including unfinished builds."""
    found = []
    for entry in runtime_cache.slots("images"):
        with suppress(FileNotFoundError):  # removed while we looked
            sizes = {file.st_ino: file.st_size for file in _files(entry.folder)}
            found.append(
                InstalledRuntime(
                    name=entry.folder.name,
                    path=entry.prefix,
                    size=sum(sizes.values()),
                    last_used=datetime.fromtimestamp(entry.last_used(), UTC),
                    complete=entry.manifest() is not None,
                )
            )
    return found


def collect_garbage(
    runtime_cache: RuntimeCache, in_use: Collection[str], unused_for: timedelta, dry_run: bool
) -> int:
    """Removes broken builds, idle runtimes and download caches, and returns the bytes freed."""
    busy = {os.path.realpath(prefix) for prefix in in_use}
    cutoff = time.time() - unused_for.total_seconds()
    tally = _Tally(dry_run)
    images = runtime_cache.slots("images")
    for entry in images + runtime_cache.slots("tools"):
        with try_lock(entry.lock) as lock:
            if lock is None or str(entry.prefix) in busy or not entry.folder.exists():
                continue
            # Finished tools stay: they are small, and every running job may depend on them.
            if entry.manifest() is None or (entry in images and entry.last_used() <= cutoff):
                tally.add(entry.folder)
                if not dry_run:
                    entry.remove()
    if runtime_cache.caches.exists():
        with try_lock(runtime_cache.caches_lock) as lock:
            if lock is not None:
                tally.add(runtime_cache.caches)
                if not dry_run:
                    remove_tree(runtime_cache.caches)
    return tally.freed


class _Tally:
    """Counts the bytes that removing folders frees.

    Builds and caches share files by hard links, and only the last link frees any space.
    """

    def __init__(self, dry_run: bool) -> None:
        self.freed = 0
        self._dry_run = dry_run
        self._links_seen: Counter[tuple[int, int]] = Counter()

    def add(self, folder: Path) -> None:
        if not self._dry_run:
            self._links_seen.clear()  # those links are gone, and st_nlink knows
        for file in _files(folder):
            self._links_seen[file.st_dev, file.st_ino] += 1
            if self._links_seen[file.st_dev, file.st_ino] == file.st_nlink:
                self.freed += file.st_size


def _files(folder: Path) -> Iterator[os.stat_result]:
    return (each.status for each in walk_path(folder) if not stat.S_ISDIR(each.status.st_mode))
