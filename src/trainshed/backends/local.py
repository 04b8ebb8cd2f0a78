"""The back end that runs every host on the server's own machine."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from trainshed.backends.base import (
    AttemptContext,
    AttemptHandle,
    Capacity,
    HostAccess,
    PreparedAttempt,
    Reservation,
)
from trainshed.config import Config
from trainshed.core.job import Job
from trainshed.core.workspace import Workspace
from trainshed.executor.base import SandboxLimitation
from trainshed.executor.inspection import LocalHosts
from trainshed.executor.invoke import close_connections
from trainshed.jobs.prepare.allocation import HostAllocation, allocations
from trainshed.jobs.prepare.steps import NodePreparer

LEAST_DEFAULT_MAX_JOBS = 4


class LocalBackend:
    """Runs each attempt under one supervisor on this machine."""

    def __init__(self, preparer: NodePreparer) -> None:
        self._preparer = preparer
        self._executor = preparer.executor
        machine = self._executor.machine()
        self.capacity = Capacity(machine.gpus, max(LEAST_DEFAULT_MAX_JOBS, machine.cpus))

    def sandbox_error(self, config: Config) -> SandboxLimitation | None:
        return self._executor.sandbox_error(config.sandbox)

    def reserve(self, job: Job, config: Config, waiting: Callable[[str], None]) -> Reservation:
        """Gives each host its share of the machine. It never waits, since the queue has."""
        shares = allocations(job.spec, config, self._executor.machine())
        return _LocalReservation(self._preparer, shares)

    def recover(self, job: Job, workspace: Workspace) -> AttemptHandle | None:
        return self._executor.find(workspace)

    def retry_upload(self, workspace: Workspace, cancelled: threading.Event) -> AttemptHandle:
        return self._executor.start_packing(workspace)

    def hosts(self, workspace: Workspace) -> HostAccess:
        return LocalHosts(workspace)

    def release(self, job: Job, workspace: Workspace) -> None:
        close_connections(workspace)


@dataclass(frozen=True)
class _LocalReservation:
    """Holds each host's share of this machine."""

    preparer: NodePreparer
    allocations: Mapping[str, HostAllocation]

    def prepare(self, context: AttemptContext) -> PreparedAttempt:
        plan, notices = self.preparer.prepare(context, self.allocations)
        start = partial(self.preparer.executor.start, context.workspace, plan)
        return PreparedAttempt(start, notices, plan.runtime.prefix)
