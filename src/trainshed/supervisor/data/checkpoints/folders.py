"""Reads the checkpoint folders of a supervisor's hosts, from outside their sandboxes."""

import fcntl
import os
import re
import signal
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from trainshed.core.spec import S3Location
from trainshed.supervisor.data.checkpoints.files import File
from trainshed.supervisor.data.checkpoints.formats import check_format
from trainshed.supervisor.data.outbox import Version, why_not_a_key
from trainshed.supervisor.safe_files import open_folder, open_regular_file
from trainshed.util.file_trees import Entry, walk

TEXT_SAMPLE_BYTES = 512
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x07\x0e-\x1a]")


class CheckpointFolders:
    """Shows the hosts' folders as one, since they are all saved under one S3 prefix.

    Make it before the hosts start, so that it can tell restored files from written ones.
    """

    def __init__(
        self, folders: Mapping[str, Path], prefix: S3Location, refuse: Callable[[str, str], None]
    ) -> None:
        """Opens each host's folder. `refuse` gets each path that S3 can't hold, and why."""
        self._fds = {host: open_folder(folder) for host, folder in folders.items()}
        self._prefix = prefix
        self._refuse = refuse
        self._known: dict[str, dict[str, File]] = {host: {} for host in folders}
        self._deleted_at: dict[str, float] = {}
        self.scan()
        for files in self._known.values():
            files.update({path: replace(file, written_at=0) for path, file in files.items()})

    def scan(self) -> dict[str, File]:
        """Returns the newest version of each path that no host has deleted since."""
        newest: dict[str, File] = {}
        for host, before in self._known.items():
            self._known[host] = found = dict(self._scan_host(host, before))
            for path in before.keys() - found.keys():
                self._deleted_at[path] = before[path].written_at
            for path, file in found.items():
                if path not in newest or _recency(file) > _recency(newest[path]):
                    newest[path] = file
        self._deleted_at = {path: at for path, at in self._deleted_at.items() if path in newest}
        return {
            path: file
            for path, file in newest.items()
            if file.written_at > self._deleted_at.get(path, -1)
        }

    def open_all(self, files: Collection[File]) -> Iterator[tuple[File, BinaryIO]]:
        """Opens those of the files that still exist. The caller closes them."""
        wanted = {(file.host, file.path): file for file in files}
        for host in {file.host for file in files}:
            for entry in walk(self._fds[host]):
                if file := wanted.get((host, entry.path)):
                    with suppress(FileNotFoundError):
                        yield file, open_regular_file(entry.name, entry.folder_fd)

    def _scan_host(self, host: str, before: dict[str, File]) -> Iterator[tuple[str, File]]:
        for entry in walk(self._fds[host]):
            if stat.S_ISLNK(entry.status.st_mode):
                self._refuse(entry.path, "it is a link, which S3 can't hold")
            if not stat.S_ISREG(entry.status.st_mode):
                continue
            known = before.get(entry.path)
            if known and not known.is_open and known.version == Version.of(entry.status):
                yield entry.path, known
            elif reason := why_not_a_key(self._prefix, entry.path):
                self._refuse(entry.path, reason)
            else:
                yield entry.path, _inspect(host, entry, known)


def exclude_writers(file: BinaryIO) -> bool:
    """Makes whoever opens the file for writing wait until we close it, for 45 s at most.

    Returns False if a process has it open for writing already. This is a read lease; on a file
    system that has none, every file seems closed.
    """
    with suppress(OSError):
        # A waiting writer would otherwise have the kernel send us SIGIO, which kills.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return False
    return True


def _recency(file: File) -> tuple[bool, float]:
    return file.is_open, file.written_at


def _inspect(host: str, entry: Entry, known: File | None) -> File:
    """Describes a new version of a file. `known` is what the scan before found at its path."""
    try:
        with open_regular_file(entry.name, entry.folder_fd) as content:
            is_closed = exclude_writers(content)
            file = _described(host, entry.path, os.fstat(content.fileno()), known)
            file = replace(
                file,
                last_lines=_last_lines(content, file.size),
                appended=known is not None and _is_appended(content, file, known),
            )
            if is_closed:
                return replace(file, integrity=check_format(entry.path, content, file.size))
            return replace(
                file,
                open_since=(known and known.open_since) or file.seen_at,
                last_seen_open=file.seen_at,
            )
    except OSError:  # it has just gone, or can't be read; copying it will say which
        return _described(host, entry.path, entry.status, known)


def _described(host: str, path: str, status: os.stat_result, known: File | None) -> File:
    version = Version.of(status)
    was_open = known if known and known.is_open else None
    return File(
        path=path,
        host=host,
        version=version,
        written_at=status.st_ctime,
        seen_at=time.time(),
        renamed=was_open is None and status.st_ctime_ns > status.st_mtime_ns,
        last_seen_open=was_open.last_seen_open if was_open else None,
        closed_unchanged=was_open is not None and was_open.version == version,
    )


def _last_lines(content: BinaryIO, size: int) -> bytes:
    """Returns the end of the first `size` bytes, or nothing if they don't end in lines of text."""
    length = min(size, TEXT_SAMPLE_BYTES)
    end = os.pread(content.fileno(), length, size - length)
    is_text = end.endswith(b"\n") and not _CONTROL_CHARACTER.search(end)
    return end if is_text else b""


def _is_appended(content: BinaryIO, file: File, known: File) -> bool:
    if file.version == known.version:
        return known.appended
    if not known.last_lines or (known.is_open and not known.appended):
        return False
    return file.size > known.size and _last_lines(content, known.size) == known.last_lines
