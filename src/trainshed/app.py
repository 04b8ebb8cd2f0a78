"""The engine, with the overseers that it tells of their jobs."""

from collections.abc import Callable
from typing import Any

from trainshed.controllers.endpoints.controller import Endpoints
from trainshed.controllers.tuning.controller import Tuners
from trainshed.core.job import Job
from trainshed.core.spec import JobSpec, Kind
from trainshed.jobs.service import Jobs
from trainshed.resources.experiments import Experiments
from trainshed.resources.model_registry import ModelPackages


class Hub:
    def __init__(self, jobs: Jobs, to_spec: Callable[[dict[str, Any], str], JobSpec]) -> None:
        self.jobs = jobs
        self.resources = jobs.services.store.resources
        self.endpoints, self.tuners = Endpoints(jobs), Tuners(jobs, to_spec)
        self.experiments = Experiments(jobs.services.store)
        self.packages = ModelPackages(self.resources)
        jobs.records.on_change = self._tell
        # Whatever changed before they were listening.
        for resource in (*self.resources.all(Kind.ENDPOINT), *self.resources.all(Kind.TUNING)):
            if not resource.ended:
                self._call_for(Kind(resource.kind).key(resource.name))

    def _tell(self, job: Job) -> None:
        if job.spec.parent:
            self._call_for(job.spec.parent)

    def _call_for(self, key: str) -> None:
        name, _, kind = key.partition(".")
        (self.endpoints if kind == Kind.ENDPOINT else self.tuners).rounds.call_for(name)
