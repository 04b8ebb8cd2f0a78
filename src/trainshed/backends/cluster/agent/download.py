"""Brings a job's inputs to this node, through a cache of bounded size."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from trainshed.backends.cluster.agent.server_client import ServerClient
from trainshed.backends.cluster.messages import InputFile
from trainshed.core.errors import UserError
from trainshed.util.units import MIB, format_size

STREAMS = 8
BATCH_BYTES = 16 * MIB
BATCH_FILES = 500
LEAST_FILE_BYTES = 4096  # what one takes on disk

Piece = tuple[str, int, int]  # a path, a start and a length


class InputCache:
    """Keeps recently used inputs. Jobs get hard links, so evicting a file can't harm them."""

    def __init__(self, root: Path, limit: int) -> None:
        self._root = root
        self._limit = limit
        root.mkdir(parents=True, exist_ok=True)

    def link(self, file: InputFile, target: Path) -> bool:
        """Links the cached file to `target`. Returns False if it isn't cached."""
        with suppress(OSError):
            if (
                file.identity
                and (status := os.stat(source := self._root / file.identity)).st_size == file.size
            ):
                os.link(source, target)
                os.utime(source, ns=(time.time_ns(), status.st_mtime_ns))
                return True
        return False

    def keep(self, files: Sequence[InputFile], folder: Path) -> None:
        """Adds files that were just fetched, and evicts the least recently used."""
        kept = [file for file in files if file.identity and file.size <= self._limit]
        for file in kept:
            with suppress(OSError), (folder / file.path).open("rb") as content:
                os.fsync(content.fileno())  # or a power cut could leave its size, and no content
                os.link(folder / file.path, self._root / file.identity)
        if kept:
            self._trim()

    def _trim(self) -> None:
        entries, total = [], 0
        for path in self._root.iterdir():
            with suppress(FileNotFoundError):
                entries.append((path.stat(), path))
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_atime_ns):
            if (total := total + max(status.st_size, LEAST_FILE_BYTES)) > self._limit:
                path.unlink(missing_ok=True)


def fetch(
    client: ServerClient,
    files: Sequence[InputFile],
    folder: Path,
    cache: InputCache,
    progress: Callable[[str], None],
) -> list[InputFile]:
    """Puts the files in `folder`, and returns those that weren't cached. `progress` may raise."""
    for parent in {file.path.rpartition("/")[0] for file in files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    missing = [file for file in files if not cache.link(file, folder / file.path)]
    total, done = sum(file.size for file in missing), 0

    def fetch_batch(pieces: list[Piece]) -> None:
        nonlocal done
        content, at = memoryview(client.call("files", json.dumps(pieces).encode())), 0
        if len(content) != sum(length for _, _, length in pieces):
            raise UserError(f"An input changed while it was being fetched, near {pieces[0][0]}.")
        for path, start, length in pieces:
            with open(os.open(folder / path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
                file.seek(start)
                file.write(content[at : at + length])
            at += length
        done += at
        progress(f"{format_size(done)} of {format_size(total)}")

    pool = ThreadPoolExecutor(STREAMS)
    try:
        list(pool.map(fetch_batch, _batches(missing)))
    finally:
        pool.shutdown(cancel_futures=True)
    return missing


def _batches(files: Sequence[InputFile]) -> Iterator[list[Piece]]:
    """Groups small files into one request, and splits a large one over several."""
    batch: list[Piece] = []
    size = 0
    for file in files:
        for start in range(0, file.size or 1, BATCH_BYTES):
            batch.append((file.path, start, min(BATCH_BYTES, file.size - start)))
            if (size := size + batch[-1][2]) >= BATCH_BYTES or len(batch) >= BATCH_FILES:
                yield batch
                batch, size = [], 0
    yield from [batch] if batch else []
