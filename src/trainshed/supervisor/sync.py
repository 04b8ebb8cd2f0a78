"""Copies a folder of the job's to S3 while it runs: checkpoints, TensorBoard logs."""

import fcntl
import math
import os
import shutil
import signal
import stat
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trainshed.model.events import FileReady, FileRemoved
from trainshed.model.spec import SyncedFolder
from trainshed.model.units import MIB
from trainshed.supervisor.safe_files import Entry, open_folder, open_regular_file, walk
from trainshed.supervisor.spool import Spool

SYNC_SECONDS = 0.5
OVERLAP_SECONDS = 4 * SYNC_SECONDS  # a successor may begin before its forerunner has gone up


class Version(NamedTuple):
    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Version":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


class FolderSync:
    """Works from outside and leaves nothing in the folder. Make it before the job starts."""

    def __init__(
        self, synced: SyncedFolder, folder: Path, outbox: Path, host: str, spool: Spool
    ) -> None:
        self._synced = synced
        self._folder_fd = open_folder(folder)
        self._outbox = outbox
        self._host = host
        self._spool = spool
        self._warned: set[str] = set()
        self._sent_at: dict[str, float] = {}
        self._changed_since: dict[str, float] = {}
        self._sent = {entry.path: Version.of(entry.status) for entry in self._files()}
        self._open_at_last_look: set[str] = set()
        self._open_when_signalled: set[str] = set()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def note_open_files(self) -> None:
        """Call before signalling the job: once it is dead, a cut-off file looks like any other."""
        if self._synced.checkpoints:
            self._open_when_signalled |= {e.path for e in self._changed() if _has_writer(e)}

    def finish(self, *, succeeded: bool, crashed: bool) -> None:
        """A job that did neither was ended by our signal."""
        self._done.set()
        self._thread.join()
        if self._synced.at_end and not succeeded:
            return
        changed = list(self._changed())
        doubtful = {e.path for e in changed if self._maybe_cut_off(e, succeeded, crashed)}
        for path in sorted(doubtful):
            self._warn(path, "it may have been cut off when the job ended")
        self._send_unchanged({e.path: Version.of(e.status) for e in changed}, skip=doubtful)
        # After a crash, even a file that went up just now may not be whole.
        self._mirror_deletes(self._deleted(), {e.path for e in changed} if crashed else doubtful)

    def _maybe_cut_off(self, entry: Entry, succeeded: bool, crashed: bool) -> bool:
        if not self._synced.checkpoints:
            return False
        replaces = entry.path in self._sent
        if entry.path in self._open_when_signalled:
            return replaces or not succeeded
        if not crashed:
            return False
        # We can't see what a crash cut off, so after one only a rename may replace a file.
        renamed = entry.status.st_ctime_ns > entry.status.st_mtime_ns
        return not renamed and (replaces or entry.path in self._open_at_last_look)

    def _run(self) -> None:
        # A file goes up at the look after the one that found it whole. The pause between them
        # shows that the job closed it, and not the job's death.
        whole: dict[str, Version] = {}
        deleted: set[str] = set()
        pause = SYNC_SECONDS
        while not self._done.wait(None if self._synced.at_end else pause):
            self._send_unchanged(whole, skip=self._open_when_signalled)
            began = time.monotonic()
            was_deleted, deleted = deleted, self._deleted()
            whole, being_written = {}, set()
            for entry in self._changed():
                self._changed_since.setdefault(entry.path, began)
                if self._synced.checkpoints and _has_writer(entry):
                    being_written.add(entry.path)
                else:
                    whole[entry.path] = Version.of(entry.status)
            self._open_at_last_look = being_written
            self._mirror_deletes(was_deleted & deleted, {*being_written, *whole})
            pause = max(SYNC_SECONDS, 5 * (time.monotonic() - began))
            if not self._synced.checkpoints:  # these grow for ever and go up whole each time
                pause = max(pause, sum(version.size for version in whole.values()) / MIB)

    def _send_unchanged(self, versions: dict[str, Version], skip: Collection[str]) -> None:
        for entry in self._files() if versions else ():
            if entry.path in versions and entry.path not in skip:
                try:
                    self._send(entry, versions[entry.path])
                except FileNotFoundError:
                    continue
                except (OSError, UnicodeError) as error:
                    self._warn(entry.path, getattr(error, "strerror", "its name isn't UTF-8"))

    def _send(self, entry: Entry, version: Version) -> None:
        destination = self._synced.destination / entry.path.encode().decode()
        with (
            open_regular_file(entry.name, entry.folder_fd) as file,
            tempfile.NamedTemporaryFile(dir=self._outbox) as copy,
        ):
            if self._synced.checkpoints and Version.of(entry.status) != version:
                return
            shutil.copyfileobj(file, copy, MIB)
            if self._synced.checkpoints and Version.of(os.fstat(file.fileno())) != version:
                return
            copy.flush()
            os.fsync(copy.fileno())  # or a power cut could put an empty file over a good one
            finished = Path(f"{copy.name}.ready")
            finished.hardlink_to(copy.name)
        finished.chmod(0o644)
        if self._synced.checkpoints:
            self._make_way_for(entry.path)
        self._sent[entry.path], self._sent_at[entry.path] = version, time.monotonic()
        self._changed_since.pop(entry.path, None)
        self._spool.record(FileReady(finished.name, destination, artifact=False))

    def _deleted(self) -> set[str]:
        return self._sent.keys() - {entry.path for entry in self._files()}

    def _mirror_deletes(self, paths: Collection[str], unsent: Collection[str]) -> None:
        """A checkpoint stays in S3 while one begun after it, its likely successor, is unsent."""
        began = (self._changed_since.get(path, math.inf) for path in unsent)
        newest = max(began, default=-math.inf)
        for path in sorted(paths) if self._synced.checkpoints else ():
            if self._sent_at.get(path, 0) > newest + OVERLAP_SECONDS:
                self._remove(path)

    def _make_way_for(self, path: str) -> None:
        """S3 could hold both `last` and `last/weights`, but they could never be restored."""
        if path not in self._sent:
            for other in list(self._sent):
                if other.startswith(f"{path}/") or path.startswith(f"{other}/"):
                    self._remove(other)

    def _remove(self, path: str) -> None:
        if self._sent.pop(path, None):
            self._spool.record(FileRemoved(self._synced.destination / path))

    def _changed(self) -> Iterator[Entry]:
        return (e for e in self._files() if self._sent.get(e.path) != Version.of(e.status))

    def _files(self) -> Iterator[Entry]:
        for entry in walk(self._folder_fd):
            if stat.S_ISREG(entry.status.st_mode):
                yield entry
            elif stat.S_ISLNK(entry.status.st_mode):
                self._warn(entry.path, "it is a link, which S3 can't hold")

    def _warn(self, path: str, cause: str) -> None:
        if path not in self._warned:
            self._warned.add(path)
            self._spool.tell(self._host, f"{self._synced.path}/{path} wasn't sent to S3: {cause}.")


def _has_writer(entry: Entry) -> bool:
    """The kernel refuses a read lease while any process has the file open for writing."""
    with suppress(OSError, AttributeError), open_regular_file(entry.name, entry.folder_fd) as file:
        # A writer who arrives during our instant with the lease would otherwise send us SIGIO.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
    return False
