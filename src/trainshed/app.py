"""The job service, with the controllers that it tells of their jobs."""

from collections.abc import Callable
from typing import Any

from trainshed.backends.base import Backend
from trainshed.backends.cluster.backend import ClusterBackend
from trainshed.backends.local import LocalBackend
from trainshed.config import CurrentConfig
from trainshed.controllers.endpoints.controller import EndpointController
from trainshed.controllers.tuning.controller import TuningController
from trainshed.core.job import Job
from trainshed.core.resource_ref import ResourceRef
from trainshed.core.spec import JobKind, JobSpec
from trainshed.executor.local import LocalExecutor
from trainshed.jobs.dependencies import JobDependencies
from trainshed.jobs.gc import tidy_after_crash
from trainshed.jobs.prepare.node import NodePreparer
from trainshed.jobs.queue import Queue
from trainshed.jobs.service import JobService
from trainshed.jobs.warm_pools import WarmPools
from trainshed.resources.experiments import Experiments
from trainshed.resources.model_registry import ModelPackages
from trainshed.runtimes.provider import Runtimes
from trainshed.store.server_files import Address
from trainshed.store.store import Store


class App:
    """Builds the server's services, and holds those that the API and the console use."""

    def __init__(
        self,
        store: Store,
        config: CurrentConfig,
        address: Address,
        executor: LocalExecutor,
        cluster: ClusterBackend | None,
        to_spec: Callable[[dict[str, Any], str], JobSpec],
    ) -> None:
        self.store = store
        self.config = config
        self.resources = store.resources
        self.address = address
        self.cluster = cluster
        self.runtimes = Runtimes(store.home.runtimes, store.home.tools)
        self.warm_pools = WarmPools(store)
        backend: Backend = cluster or LocalBackend(
            NodePreparer(store.home, executor, self.runtimes, address)
        )
        queue = Queue(backend.capacity.gpus, backend.capacity.default_max_jobs)
        self.jobs = JobService(
            JobDependencies(store, config, backend, address, self.runtimes, queue, self.warm_pools)
        )
        tidy_after_crash(store)
        self.jobs.recover()
        self.endpoints = EndpointController(self.jobs, store)
        self.tuning = TuningController(self.jobs, store, to_spec)
        self.experiments = Experiments(store)
        self.packages = ModelPackages(store.resources)
        store.jobs.on_change = self._tell
        # Whatever changed before they were listening.
        for resource in (
            *self.resources.all(JobKind.ENDPOINT),
            *self.resources.all(JobKind.TUNING),
        ):
            if not resource.ended:
                self._enqueue(ResourceRef(resource.kind, resource.name))

    def _tell(self, job: Job) -> None:
        if job.spec.parent:
            self._enqueue(job.spec.parent)

    def _enqueue(self, parent: ResourceRef) -> None:
        controller = self.endpoints if parent.kind == JobKind.ENDPOINT else self.tuning
        controller.reconciler.enqueue(parent.name)
