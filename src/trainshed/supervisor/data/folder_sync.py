"""Copies a folder that holds no checkpoints to S3: TensorBoard logs, a processing job's output."""

import stat
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trainshed.core.events import FileReady
from trainshed.core.spec import SyncedFolder
from trainshed.supervisor.data.outbox import Outbox, Version, why_not_a_key
from trainshed.supervisor.event_log import EventLog
from trainshed.supervisor.safe_files import open_folder, open_regular_file
from trainshed.util.file_trees import Entry, walk
from trainshed.util.units import MIB

SYNC_SECONDS = 0.5


class FolderSync:
    """Sends each changed file of one host's folder, even while it is open. Deletes aren't sent.

    Make it before the host starts.
    """

    def __init__(
        self, synced: SyncedFolder, folder: Path, outbox: Outbox, host: str, event_log: EventLog
    ) -> None:
        self._synced = synced
        self._folder_fd = open_folder(folder)
        self._outbox = outbox
        self._host = host
        self._event_log = event_log
        self._warned: set[str] = set()
        self._sent = {entry.path: Version.of(entry.status) for entry in self._files()}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def finish(self, *, succeeded: bool) -> None:
        """Sends what is left, once the host has ended."""
        self._done.set()
        self._thread.join()
        if succeeded or not self._synced.at_end:
            self._outbox.hand_over(self._synced, [(self._host, e.path) for e in self._changed()])

    def _run(self) -> None:
        pause = SYNC_SECONDS
        while not self._done.wait(None if self._synced.at_end else pause):
            began, size = time.monotonic(), 0
            for entry in self._changed():
                if self._done.is_set():
                    return
                with suppress(OSError):  # the next round, or the end, tries again
                    self._send(entry)
                    size += entry.status.st_size
            # These files grow for ever and go up whole each time, so large ones go seldom.
            pause = max(SYNC_SECONDS, 5 * (time.monotonic() - began), size / MIB)

    def _send(self, entry: Entry) -> None:
        self._outbox.require_disk_space(entry.status.st_size)
        with open_regular_file(entry.name, entry.folder_fd) as content:
            copy = self._outbox.copy(content, entry.status.st_size)
        destination = self._synced.destination / entry.path
        self._outbox.announce(FileReady(copy, destination, artifact=False))
        self._sent[entry.path] = Version.of(entry.status)

    def _changed(self) -> Iterator[Entry]:
        return (e for e in self._files() if self._sent.get(e.path) != Version.of(e.status))

    def _files(self) -> Iterator[Entry]:
        for entry in walk(self._folder_fd):
            if stat.S_ISLNK(entry.status.st_mode):
                self._warn(entry.path, "it is a link, which S3 can't hold")
            elif not stat.S_ISREG(entry.status.st_mode):
                continue
            elif reason := why_not_a_key(self._synced.destination, entry.path):
                self._warn(entry.path, reason)
            else:
                yield entry

    def _warn(self, path: str, cause: str) -> None:
        if path not in self._warned:
            self._warned.add(path)
            self._event_log.tell(
                self._host, f"{self._synced.path}/{path} wasn't sent to S3: {cause}."
            )
