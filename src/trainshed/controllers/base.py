"""The base class of controllers, each of which manages one kind of resource made of jobs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct, structs

from trainshed.controllers.reconciler import Reconciler
from trainshed.core.resource_ref import ResourceRef
from trainshed.jobs.errors import WrongStatus
from trainshed.jobs.service import JobService
from trainshed.store.jobs import NoSuchJob
from trainshed.store.resources import Resource
from trainshed.store.store import Store

State = TypeVar("State", bound=Struct)

MAX_FAILURE_REASON = 1024


class Controller(ABC, Generic[State]):
    """Brings each resource of one kind to the state that it should be in.

    A subclass sets `kind` and `state_type`, and implements `reconcile` and `fail`. Once it is
    registered, `reconcile` is called after every change to one of its resources, or to a job or
    resource whose parent that is.
    """

    kind: ClassVar[str]
    state_type: type[State]  # what `Resource.state` holds

    def __init__(self, jobs: JobService, store: Store) -> None:
        self._jobs = jobs
        self._store = store
        self._reconciler = Reconciler(self.reconcile, self.fail)

    @abstractmethod
    def reconcile(self, name: str) -> None:
        """Takes the resource's next steps, by comparing its state with its children's.

        It must be safe to repeat, since a server may die halfway through it. The resource may
        have been deleted.
        """

    @abstractmethod
    def fail(self, name: str, reason: str) -> None:
        """Marks the resource Failed and stops its children, after `reconcile` has raised."""

    def start(self) -> None:
        """Takes up the resources that an earlier server left unfinished, and begins reconciling."""
        for resource in self._store.resources.all(self.kind):
            if not resource.ended:
                self.wake(resource.name)
        self._reconciler.start()

    def wake(self, name: str, in_seconds: float = 0) -> None:
        """Schedules a call of `reconcile`."""
        self._reconciler.enqueue(name, in_seconds)

    def _add(self, resource: Resource, status: str, state: State) -> Resource:
        """Stores a new resource with its first status and state, and returns it."""
        stored = structs.replace(resource, status=status, state=msgspec.to_builtins(state))
        self._store.resources.add(stored)
        return stored

    @contextmanager
    def _edit(self, name: str) -> Iterator[tuple[Resource, State]]:
        """Yields a resource and its state to change, in a transaction. Start no job inside it."""
        with self._store.resources.edit(self.kind, name) as resource:
            state = resource.state_as(self.state_type)
            before = msgspec.to_builtins(state)  # what is stored may lack newer fields
            yield resource, state
            if (after := msgspec.to_builtins(state)) != before:
                resource.state = after

    def _stop_jobs(self, job_names: Iterable[str]) -> None:
        """Stops those of the jobs that are in progress."""
        for job_name in job_names:
            with suppress(WrongStatus, NoSuchJob):
                self._jobs.stop(job_name)

    def _stop_child_jobs(self, name: str, keep: Collection[str] = ()) -> None:
        """Stops the jobs whose parent is the named resource, except those in `keep`."""
        parent = ResourceRef(self.kind, name)
        self._stop_jobs(
            job.spec.name
            for job in self._store.jobs.unfinished()
            if job.spec.parent == parent and job.spec.name not in keep
        )
