"""The job service, with the controllers that it tells of their jobs."""

from collections.abc import Callable
from typing import Any

from trainshed.controllers.endpoints.controller import EndpointController
from trainshed.controllers.tuning.controller import TuningController
from trainshed.core.job import Job
from trainshed.core.spec import JobKind, JobSpec
from trainshed.jobs.service import JobService
from trainshed.resources.experiments import Experiments
from trainshed.resources.model_registry import ModelPackages


class App:
    def __init__(self, jobs: JobService, to_spec: Callable[[dict[str, Any], str], JobSpec]) -> None:
        self.jobs = jobs
        self.resources = jobs.dependencies.store.resources
        self.endpoints, self.tuning = EndpointController(jobs), TuningController(jobs, to_spec)
        self.experiments = Experiments(jobs.dependencies.store)
        self.packages = ModelPackages(self.resources)
        jobs.store.on_change = self._tell
        # Whatever changed before they were listening.
        for resource in (
            *self.resources.all(JobKind.ENDPOINT),
            *self.resources.all(JobKind.TUNING),
        ):
            if not resource.ended:
                self._enqueue(JobKind(resource.kind).key(resource.name))

    def _tell(self, job: Job) -> None:
        if job.spec.parent:
            self._enqueue(job.spec.parent)

    def _enqueue(self, key: str) -> None:
        name, _, kind = key.partition(".")
        (self.endpoints if kind == JobKind.ENDPOINT else self.tuning).reconciler.enqueue(name)
