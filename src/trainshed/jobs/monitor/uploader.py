"""Moves the files that a supervisor has announced from the attempt's outbox into S3."""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from trainshed.core import events
from trainshed.core.errors import Problem, UserError
from trainshed.core.events import Event, Fault, FileReady, Stage, StopReason
from trainshed.core.findings import Cause
from trainshed.core.job import Job, JobState
from trainshed.core.spec import S3Location
from trainshed.core.workspace import Workspace
from trainshed.jobs.execution_role import ExecutionRole
from trainshed.jobs.monitor.upload_cutoff import UploadCutoff
from trainshed.jobs.stop_signal import StopSignal
from trainshed.store.objects.types import Attributes, NoSuchBucket
from trainshed.store.store import Store
from trainshed.util.full_disk import is_disk_full

RETRY_SECONDS = 1

# By workspace, held while synced files are sent. An upload that a stop gave up runs on, and must
# not land after `retry-upload` has sent newer files to the same keys.
_sending_locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()


class Uploader:
    """Uploads one attempt's files. What S3 refuses stays in the outbox, and is tried again.

    All pending changes to the checkpoints are made in one transaction, so S3 goes from one whole
    checkpoint to the next.
    """

    def __init__(
        self,
        job: Job,
        workspace: Workspace,
        store: Store,
        stop: StopSignal,
        warn: Callable[[str], None],
    ) -> None:
        self._job = job
        self._spec = job.spec
        self._workspace = workspace
        self._store = store
        self._stop = stop
        self._warn = warn
        self._stopped_for = job.state.attempt.stop_reason
        self._artifact_cutoff = UploadCutoff(job, stop)
        self._sending = _sending_locks.setdefault(workspace.path, threading.Lock())
        self._unsent = {file.destination: file for file in job.state.attempt.unsent}
        self._deletes = dict.fromkeys(job.state.attempt.held_deletes)
        self._done_with: list[str] = []  # these stay in the outbox until the job's next commit
        self._warned: set[Problem] = set()
        self._retry_at = 0.0
        self._fault: Fault | None = None  # why `send_pending` last left something unsent

    def read(self, event: Event) -> Fault | None:
        """Uploads the artifact that an event announces, or queues its synced files.

        Returns the fault that kept an artifact from S3, if there was one.
        """
        if isinstance(event, FileReady) and event.artifact:
            return self._artifact_cutoff.run(partial(self._send_artifact, event), self._stopped_for)
        if isinstance(event, events.StopBegan) and event.reason is not StopReason.PEER_FAILED:
            self._stopped_for = event.reason
        self.queue(event)
        return None

    def queue(self, event: Event) -> None:
        """Queues the changes to a synced folder that an event announces, if it announces any."""
        match event:
            case FileReady(artifact=False):
                self._add([event], removed=[])
            case events.CheckpointReady(files, removed):
                self._add(files, removed)
            case events.FileRemoved(destination):
                self._add([], removed=[destination])

    def send_pending(self, *, last_chance: bool) -> None:
        """Sends the queued changes, unless S3 has only just refused them.

        Nothing is sent while an upload that a stop gave up is still running.
        """
        if time.monotonic() < self._retry_at and not last_chance:
            return
        if self._fault and self._fault.cut_short_by and self._sending.locked():
            return
        self._fault = None
        cutoff, checkpoints = UploadCutoff(self._job, self._stop), []
        for file in list(self._unsent.values()):
            if self._is_checkpoint(file.destination):
                checkpoints.append(file)
            else:
                self._send_together([file], [], cutoff)
        if checkpoints or self._deletes:
            self._send_together(checkpoints, list(self._deletes), cutoff)

    def save(self, state: JobState, *, last_chance: bool) -> None:
        """Puts what is still unsent in the job's state. At the end, a fault keeps its disk."""
        state.attempt.unsent = list(self._unsent.values())
        state.attempt.held_deletes = list(self._deletes)
        if last_chance and self._fault:
            state.attempt.faults.append(self._fault)

    def remove_sent_copies(self) -> None:
        """Empties the outbox of what is sent or outdated. Call it once that has been committed."""
        while self._done_with:
            self._workspace.discard_from_outbox(self._done_with.pop())

    def _add(self, files: Iterable[FileReady], removed: Iterable[S3Location]) -> None:
        """Queues changes, in place of any that are queued for the same keys."""
        for destination in removed:
            self._forget(destination)
            self._deletes[destination] = None
        for file in files:
            if self._unsent.get(file.destination) != file:
                self._forget(file.destination)
            self._deletes.pop(file.destination, None)
            self._unsent[file.destination] = file

    def _send_artifact(self, file: FileReady) -> Problem | None:
        bucket, key = file.destination.bucket, file.destination.key
        try:
            attributes = ExecutionRole(self._store, self._spec).write(file.destination)
            self._store.objects.adopt(bucket, key, self._workspace.outbox / file.name, attributes)
        except (UserError, NoSuchBucket, OSError) as error:
            return _problem(error, bucket)
        return None

    def _send_together(
        self, files: Collection[FileReady], deletes: Collection[S3Location], cutoff: UploadCutoff
    ) -> None:
        first = next(iter([*(file.destination for file in files), *deletes]))
        try:
            paths = [self._workspace.take_from_outbox(file.name) for file in files]
            if not all(path.exists() for path in paths):
                return  # the supervisor has dropped an outdated copy, and announced the new one
            execution_role = ExecutionRole(self._store, self._spec)
            adopted = {
                file.destination.key: (path, execution_role.write(file.destination))
                for file, path in zip(files, paths, strict=True)
            }
            removed = [each.key for each in deletes if self._may_delete(execution_role, each)]
            upload = partial(self._adopt_together, first.bucket, adopted, removed)
            fault = cutoff.run(upload, self._stopped_for)
        except (UserError, NoSuchBucket, OSError) as error:
            fault = Fault.of(Stage.UPLOAD, _problem(error, first.bucket))
        if fault:
            self._fault = fault
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self._warn_once(f"{first} isn't saved yet", fault.problem)
            return
        for file in files:
            self._forget(file.destination)
        for destination in deletes:
            del self._deletes[destination]

    def _adopt_together(
        self, bucket: str, files: dict[str, tuple[Path, Attributes]], removed: list[str]
    ) -> None:
        """Changes the bucket and nothing else, since its thread may outlive the attempt."""
        with self._sending:
            self._store.objects.adopt_together(bucket, files, removed)

    def _is_checkpoint(self, location: S3Location) -> bool:
        prefixes = (each.destination / "" for each in self._spec.synced_folders if each.checkpoints)
        return any(
            location.bucket == prefix.bucket and location.key.startswith(prefix.key)
            for prefix in prefixes
        )

    def _may_delete(self, execution_role: ExecutionRole, location: S3Location) -> bool:
        try:
            execution_role.delete(location)
        except UserError as error:
            self._warn_once(f"{location} isn't deleted", error.problem)
            return False
        return True

    def _forget(self, destination: S3Location) -> None:
        if file := self._unsent.pop(destination, None):
            self._done_with.append(file.name)

    def _warn_once(self, what: str, problem: Problem) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            self._warn(f"Warning: {what}: {problem.message.rstrip('.')}.")


def _problem(error: UserError | NoSuchBucket | OSError, bucket: str) -> Problem:
    if isinstance(error, UserError):
        return error.problem
    if isinstance(error, NoSuchBucket):
        return Problem(Cause.S3_OBJECT_MISSING, f"the bucket {bucket} doesn't exist")
    cause = Cause.DISK_FULL if is_disk_full(error) else Cause.SERVICE_ERROR
    return Problem(cause, error.strerror or str(error), only_here=True)
