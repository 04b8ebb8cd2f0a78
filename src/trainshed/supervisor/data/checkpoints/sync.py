"""Watches the hosts' checkpoint folders, and hands each whole checkpoint to the server."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from trainshed.core.events import CheckpointReady, FileReady
from trainshed.core.spec import SyncedFolder
from trainshed.supervisor.data.checkpoints.evidence import SETTLE_SECONDS, Doubt, Ending, Moment
from trainshed.supervisor.data.checkpoints.files import File
from trainshed.supervisor.data.checkpoints.folders import CheckpointFolders, exclude_writers
from trainshed.supervisor.data.checkpoints.kinds import Files
from trainshed.supervisor.data.checkpoints.selection import Selection, Selector, never_whole
from trainshed.supervisor.data.outbox import Outbox, Version
from trainshed.supervisor.event_log import EventLog
from trainshed.util.units import MIB

SCAN_SECONDS = 0.1
MAX_SCAN_SHARE = 0.05  # of one core
OVERDUE_SECONDS = 2 * SETTLE_SECONDS
RETRY_SECONDS = 2
MAX_HELD_FILES = 256
AT_RISK = (
    "On AWS this script is at risk: SageMaker copies checkpoints file by file, so the job would "
    "resume from a broken one. Save into a temporary file or folder, give it its name with "
    "os.replace, and only then delete the older checkpoint."
)


class ChangedMeanwhile(Exception):
    """A file changed or vanished between its scan and its copy."""


@dataclass
class Snapshot:
    """A selected checkpoint, with its new files held open so that they stay as they were."""

    files: Files
    logs: Files
    held: dict[str, BinaryIO] = field(default_factory=dict)  # by path

    def take_over(self, older: "Snapshot") -> None:
        """Takes the open files of an older snapshot that this one needs, and closes the rest."""
        for path in older.held.keys() - self.held.keys():
            if older.files[path].same_as(self.files.get(path)):
                self.held[path] = older.held.pop(path)
        older.close()

    def close(self) -> None:
        while self.held:
            self.held.popitem()[1].close()


class CheckpointSync:
    """Keeps S3 at the newest whole checkpoint. Make it before the hosts start.

    One thread scans and another copies, so that a long copy leaves no save unobserved.
    """

    def __init__(
        self, synced: SyncedFolder, folders: Mapping[str, Path], outbox: Outbox, event_log: EventLog
    ) -> None:
        self._synced = synced
        self._outbox = outbox
        self._event_log = event_log
        self._first_host = next(iter(folders))
        self._told: set[str] = set()
        self._folders = CheckpointFolders(folders, synced.destination, self._tell_unsent)
        self._announced = self._folders.scan()  # what S3 holds once the server has caught up
        self._selector = Selector(self._announced)
        self._selection = self._selector.select(self._announced, Moment(ran_until=time.time()))
        self._unsettled_since: float | None = None
        self._disturbed_at: float | None = None  # the first signal, or a host's crash
        self._signalled_at = 0.0
        self._logs_due_at = self._retry_at = 0.0
        self._scanning = threading.Lock()
        self._done = threading.Event()
        self._queued: Snapshot | None = None
        self._offered = dict(self._announced)
        self._queue_changed = threading.Condition()
        self._copier = threading.Thread(target=self._copy_until_done, daemon=True)
        self._copier.start()
        threading.Thread(target=self._scan_until_done, daemon=True).start()

    def before_signal(self) -> None:
        """Notes which files are open. Once their writer is dead, they look like any others."""
        with self._scanning:
            if self._done.is_set():
                return
            self._scan_or_report()
            if self._disturbed_at is None:
                self._disturbed_at = self._signalled_at = time.time()

    def after_crash(self) -> None:
        """Notes that a host has failed, so its files may have been closed by its death."""
        self._disturbed_at = self._disturbed_at or time.time()

    def finish(self, ending: Ending) -> None:
        """Hands over the last whole checkpoint. No host may still be running."""
        self._disturbed_at = self._disturbed_at or time.time()
        with self._scanning:
            self._done.set()
        with self._queue_changed:
            self._queue_changed.notify()
        self._copier.join()
        self._offered = self._announced
        scan = self._folders.scan()
        moment = Moment(ran_until=self._ran_until(), signalled_at=self._signalled_at, ending=ending)
        selection = self._selector.select(scan, moment)
        self._selector.keep(selection)
        withdrawn = never_whole(selection)
        files = self._still_available(selection, scan)
        files = {path: file for path, file in files.items() if path not in withdrawn}
        self._outbox.hand_over(
            self._synced,
            [(file.host, file.path) for file in self._unannounced(files | selection.logs)],
            removed=self._announced.keys() - files.keys() - selection.logs.keys(),
        )
        self._tell_unfinished(selection, kept_one=bool(files))

    def _ran_until(self) -> float:
        return self._disturbed_at or time.time()

    def _scan_until_done(self) -> None:
        pause = SCAN_SECONDS
        while not self._done.wait(pause):
            began = time.thread_time()
            with self._scanning:
                if self._done.is_set():
                    return
                self._scan_or_report()
            pause = max(SCAN_SECONDS, (time.thread_time() - began) / MAX_SCAN_SHARE)

    def _scan_or_report(self) -> None:
        """Scans, and logs an error instead of raising it, since a stop must still reach the job."""
        try:
            self._scan()
        except Exception as error:
            self._tell_once(
                f"The checkpoints couldn't be read just now ({type(error).__name__}: {error}). "
                "They will be saved when they can be, or when the job ends."
            )

    def _scan(self) -> None:
        """Selects the newest whole checkpoint, and queues it for copying if it is new."""
        moment = Moment(ran_until=self._ran_until(), signalled_at=self._signalled_at)
        waited = moment.ran_until - (self._unsettled_since or moment.ran_until)
        if waited >= OVERDUE_SECONDS and self._disturbed_at is None:
            moment = replace(moment, overdue=True)
        scan = self._folders.scan()
        selection = self._selector.select(scan, moment)
        if selection.files != self._selection.files:
            # A scan takes time, so its files may never have been in the folder together.
            again = self._folders.scan()
            scanned = [
                file for file in selection.files.values() if file.same_as(scan.get(file.path))
            ]
            if not all(file.same_as(again.get(file.path)) for file in scanned):
                selection = selection._replace(files=self._selection.files)
            else:
                self._unsettled_since = None
        if any(problem.doubt is Doubt.UNSETTLED for problem in selection.obstacles):
            self._unsettled_since = self._unsettled_since or moment.ran_until
        self._selector.keep(selection)
        self._selection = selection
        if time.time() >= self._retry_at:
            self._offer(selection._replace(files=self._still_available(selection, scan)), scan)

    def _still_available(self, selection: Selection, scan: Files) -> Files:
        """Returns the selected files, unless the script changed them before they could be copied.

        Then S3 stays at the last checkpoint that was copied, or is on its way.
        """
        files, offered = dict(selection.files), self._offered
        for path, file in selection.files.items():
            if file.same_as(scan.get(path)) or file.same_as(offered.get(path)):
                continue
            if path in scan or not self._selector.is_from_an_older_save(file):
                return {path: file for path, file in offered.items() if path not in selection.logs}
            del files[path]
        return files

    def _offer(self, selection: Selection, scan: Files) -> None:
        logs = {path: self._offered[path] for path in selection.logs.keys() & self._offered.keys()}
        if time.time() >= self._logs_due_at:
            grown = [log for log in selection.logs.values() if not log.same_as(logs.get(log.path))]
            if grown:  # each goes up whole, so large ones go seldom
                self._logs_due_at = time.time() + max(1, sum(log.size for log in grown) / MIB)
            logs |= {log.path: log for log in grown}
        wanted = selection.files | logs
        if wanted.keys() == self._offered.keys() and all(
            file.same_as(self._offered[path]) for path, file in wanted.items()
        ):
            return
        snapshot = Snapshot(selection.files, logs)
        try:
            on_disk = [f for f in self._unannounced(selection.files) if f.same_as(scan.get(f.path))]
            for file, content in self._open_unchanged(on_disk):
                snapshot.held[file.path] = content
                if len(snapshot.held) == MAX_HELD_FILES:
                    break
        except (ChangedMeanwhile, OSError):
            snapshot.close()
            return
        self._offered = wanted
        with self._queue_changed:
            if self._queued:
                snapshot.take_over(self._queued)
            self._queued = snapshot
            self._queue_changed.notify()

    def _copy_until_done(self) -> None:
        while True:
            with self._queue_changed:
                self._queue_changed.wait_for(lambda: self._queued or self._done.is_set())
                snapshot, self._queued = self._queued, None
            if snapshot is None:
                return
            try:
                with closing(snapshot):
                    self._copy(snapshot)
            except ChangedMeanwhile:
                self._offered = self._announced
            except OSError as error:
                self._retry_at = time.time() + RETRY_SECONDS
                self._offered = self._announced
                self._tell_once(
                    f"The newest checkpoint isn't in S3 yet, because it can't be copied: "
                    f"{error.strerror}. It will be saved when it can be, or when the job ends."
                )

    def _copy(self, snapshot: Snapshot) -> None:
        files, logs = self._unannounced(snapshot.files), self._unannounced(snapshot.logs)
        self._outbox.require_disk_space(sum(file.size for file in (*files, *logs)))
        with ExitStack() as on_failure:
            copies = []
            for file, content in self._contents(snapshot, files, logs):
                with content:
                    copy = self._outbox.copy(content, file.size)
                    on_failure.callback(self._outbox.discard, copy)
                    if file.path not in snapshot.logs:
                        _require_unchanged(file, content)
                copies.append(FileReady(copy, self._synced.destination / file.path, artifact=False))
            wanted = snapshot.files | snapshot.logs
            if len(copies) < len(files) + len(logs):
                raise ChangedMeanwhile
            removed = sorted(self._announced.keys() - wanted.keys())
            self._outbox.announce(
                CheckpointReady(copies, [self._synced.destination / path for path in removed])
            )
            on_failure.pop_all()
        self._announced = wanted

    def _contents(
        self, snapshot: Snapshot, files: list[File], logs: list[File]
    ) -> Iterator[tuple[File, BinaryIO]]:
        yield from ((f, snapshot.held[f.path]) for f in files if f.path in snapshot.held)
        yield from self._open_unchanged([f for f in files if f.path not in snapshot.held])
        yield from self._folders.open_all(logs)

    def _open_unchanged(self, files: list[File]) -> Iterator[tuple[File, BinaryIO]]:
        """Opens the files as they were scanned. A script that rewrites one waits for its close."""
        opened = 0
        for file, content in self._folders.open_all(files):
            with ExitStack() as on_failure:
                on_failure.enter_context(content)
                exclude_writers(content)
                _require_unchanged(file, content)
                on_failure.pop_all()
            opened += 1
            yield file, content
        if opened < len(files):
            raise ChangedMeanwhile

    def _unannounced(self, files: Files) -> list[File]:
        return [file for path, file in files.items() if not file.same_as(self._announced.get(path))]

    def _tell_unfinished(self, selection: Selection, kept_one: bool) -> None:
        if not selection.obstacles:
            return
        file, doubt, path = selection.obstacles[0]
        outcome = "S3 keeps the checkpoint before it." if kept_one else "S3 holds no checkpoint."
        self._event_log.tell(
            file.host,
            f"Warning: the last save in {self._synced.path} is unfinished, and wasn't sent to S3: "
            f"{path} {doubt}. {outcome}\n{AT_RISK}",
        )

    def _tell_unsent(self, path: str, reason: str) -> None:
        self._tell_once(f"{self._synced.path}/{path} wasn't sent to S3: {reason}.")

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._event_log.tell(self._first_host, text)


def _require_unchanged(file: File, content: BinaryIO) -> None:
    if Version.of(os.fstat(content.fileno())) != file.version:
        raise ChangedMeanwhile
