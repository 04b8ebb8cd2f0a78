"""The engine, with the overseers that it tells of their jobs."""

from collections.abc import Callable
from typing import Any

from trainshed.jobs.engine import Jobs
from trainshed.model.job import Job
from trainshed.model.spec import JobSpec, Kind
from trainshed.overseers.endpoints import Endpoints
from trainshed.overseers.experiments import Experiments
from trainshed.overseers.model_packages import ModelPackages
from trainshed.overseers.tuning.tuners import Tuners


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
