"""Moves the files that a supervisor has announced from the attempt's outbox into S3."""

import time
from collections.abc import Callable, Collection, Iterable

from trainshed.core.errors import Problem, UserError
from trainshed.core.events import FileReady
from trainshed.core.findings import Cause
from trainshed.core.job import Job
from trainshed.core.spec import S3Location
from trainshed.core.workspace import Workspace
from trainshed.jobs.execution_role import ExecutionRole
from trainshed.store.objects.types import NoSuchBucket
from trainshed.store.store import Store
from trainshed.util.full_disk import is_disk_full

RETRY_SECONDS = 1


class Uploader:
    """Uploads one attempt's files. What S3 refuses stays in the outbox, and is tried again.

    All pending changes to the checkpoints are made in one transaction, so S3 goes from one whole
    checkpoint to the next.
    """

    def __init__(
        self, job: Job, workspace: Workspace, store: Store, warn: Callable[[str], None]
    ) -> None:
        self._spec = job.spec
        self._workspace = workspace
        self._store = store
        self._warn = warn
        self._unsent = {file.destination: file for file in job.state.attempt.unsent}
        self._deletes = dict.fromkeys(job.state.attempt.held_deletes)
        self._done_with: list[str] = []  # these stay in the outbox until the job's next commit
        self._warned: set[Problem] = set()
        self._retry_at = 0.0
        self.refusal: Problem | None = None  # why `send_pending` last left something unsent

    @property
    def unsent(self) -> list[FileReady]:
        return list(self._unsent.values())

    @property
    def pending_deletes(self) -> list[S3Location]:
        return list(self._deletes)

    def add(self, files: Iterable[FileReady], removed: Iterable[S3Location] = ()) -> None:
        """Queues changes to a synced folder. They replace any queued for the same keys."""
        for destination in removed:
            self._forget(destination)
            self._deletes[destination] = None
        for file in files:
            if self._unsent.get(file.destination) != file:
                self._forget(file.destination)
            self._deletes.pop(file.destination, None)
            self._unsent[file.destination] = file

    def send_pending(self, *, last_chance: bool) -> None:
        """Sends the queued changes, unless S3 has only just refused them."""
        if time.monotonic() < self._retry_at and not last_chance:
            return
        self.refusal = None
        checkpoints = [file for file in self.unsent if self._is_checkpoint(file.destination)]
        for file in self.unsent:
            if not self._is_checkpoint(file.destination):
                self._send_together([file], deletes=[])
        if checkpoints or self._deletes:
            self._send_together(checkpoints, self.pending_deletes)

    def send_artifact(self, file: FileReady) -> Problem | None:
        """Uploads one of the job's artifacts. Returns what prevented that, if anything."""
        bucket, key = file.destination.bucket, file.destination.key
        try:
            attributes = ExecutionRole(self._store, self._spec).write(file.destination)
            self._store.objects.adopt(bucket, key, self._workspace.outbox / file.name, attributes)
        except (UserError, NoSuchBucket, OSError) as error:
            return _problem(error, bucket)
        return None

    def remove_sent_copies(self) -> None:
        """Empties the outbox of what is sent or outdated. Call it once that has been committed."""
        while self._done_with:
            self._workspace.discard_from_outbox(self._done_with.pop())

    def _send_together(self, files: Collection[FileReady], deletes: Collection[S3Location]) -> None:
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
            self._store.objects.adopt_together(first.bucket, adopted, removed)
        except (UserError, NoSuchBucket, OSError) as error:
            self.refusal = _problem(error, first.bucket)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self._warn_once(f"{first} isn't saved yet", self.refusal)
            return
        for file in files:
            self._forget(file.destination)
        for destination in deletes:
            del self._deletes[destination]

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
