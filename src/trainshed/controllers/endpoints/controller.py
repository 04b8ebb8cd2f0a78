"""An endpoint is a set of serving jobs. A new set takes over only once all of it answers."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count

import msgspec
from msgspec import Struct, structs

from trainshed.controllers.reconciler import Rounds
from trainshed.core.errors import UserError
from trainshed.core.job import EndReason, Job, Status
from trainshed.core.spec import JobSpec, Kind
from trainshed.executor.inspection import Question
from trainshed.executor.invoke import NO_ANSWER, Inference, Invocation
from trainshed.jobs.errors import BadRequest, WrongStatus
from trainshed.jobs.finish.failure_reason import ALGORITHM_ERROR_PREFIX
from trainshed.jobs.service import Jobs
from trainshed.store.jobs import NoSuchJob
from trainshed.store.resources import NoSuchResource, Resource

MAX_REASON = 1024


class Instance(Struct):
    spec: JobSpec
    weight: float  # its variant's
    has_served: bool = False

    @property
    def variant(self) -> str:
        return self.spec.serving.variant if self.spec.serving else ""


class Fleet(Struct):
    config: str
    live: list[Instance] = []
    next_config: str | None = None
    coming: list[Instance] = []


def fleet_of(endpoint: Resource) -> Fleet:
    return msgspec.convert(endpoint.state, Fleet)


class Endpoints:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._resources = jobs.services.store.resources
        self._routes: dict[str, list[tuple[Instance, Job]]] = {}
        self.rounds = Rounds(self._look_at, self._fail)
        names = {each.name for each in self._resources.all(Kind.ENDPOINT)}
        names |= {
            job.spec.aws_name for job in jobs.records.unfinished() if job.spec.kind is Kind.ENDPOINT
        }
        with self.rounds.lock:
            for name in names:
                self.rounds.look_now(name)

    def create(self, endpoint: Resource, config: str, instances: Sequence[Instance]) -> None:
        with self.rounds.lock:
            fleet = Fleet(config, [], config, self._admitted(endpoint.name, instances))
            self._resources.add(
                structs.replace(endpoint, status="Creating", state=msgspec.to_builtins(fleet))
            )
        self.rounds.call_for(endpoint.name)

    def update(self, name: str, config: str, instances: Sequence[Instance]) -> None:
        with self.rounds.lock:
            coming = self._admitted(name, instances)
            with self._editing(name) as (endpoint, fleet):
                if endpoint.status not in ("InService", "OutOfService"):
                    doing = "failed" if endpoint.status == "Failed" else "in-progress"
                    raise WrongStatus(f'Cannot update {doing} endpoint "{endpoint.arn}".')
                if config == fleet.config:
                    raise BadRequest(
                        f'Cannot update endpoint "{endpoint.arn}" with the currently in use '
                        f'endpoint configuration "{config}".'
                    )
                endpoint.status, endpoint.failure_reason = "Updating", None
                fleet.next_config, fleet.coming = config, coming
        self.rounds.call_for(name)

    def delete(self, name: str) -> None:
        """Its jobs stay, stopped, for their logs."""
        with self.rounds.lock:
            self._resources.delete(Kind.ENDPOINT, name)
            self._look_at(name)

    def invoke(
        self, name: str, variant: str | None, invocation: Invocation
    ) -> tuple[Job, Inference] | None:
        """None if no instance is in service."""
        routes = self._routes.get(name, [])
        if not routes:
            return None
        variants = {instance.variant: instance.weight for instance, _ in routes}
        if variant and variant not in variants:
            raise BadRequest(f"Variant {variant} not found for endpoint {name}.")
        weights = list(variants.values()) if any(variants.values()) else None
        variant = variant or random.choices(list(variants), weights)[0]
        job = random.choice([job for instance, job in routes if instance.variant == variant])
        inference = self._jobs.ask(job, Question(invocation=invocation)).inference
        return job, inference or Inference(NO_ANSWER, b"The instance's node doesn't answer.")

    def _look_at(self, name: str) -> None:
        wanted: list[Instance] = []
        if self._resources.find(Kind.ENDPOINT, name):
            fleet = fleet_of(self._resources.get(Kind.ENDPOINT, name))
            found = {each.spec.name: self._job_of(each) for each in (*fleet.live, *fleet.coming)}
            with self._editing(name) as (endpoint, fleet):
                self._see_to_coming(endpoint, fleet, found)
                self._see_to_live(endpoint, fleet, found)
            wanted = [*fleet.live, *fleet.coming]
            jobs = ((each, found.get(each.spec.name)) for each in fleet.live)
            self._routes[name] = [
                (each, job) for each, job in jobs if isinstance(job, Job) and _is_serving(job)
            ]
        else:
            self._routes.pop(name, None)
        self._stop_instances(name, but=wanted)

    def _fail(self, name: str, reason: str) -> None:
        self._routes.pop(name, None)
        with suppress(NoSuchResource), self._resources.edit(Kind.ENDPOINT, name) as endpoint:
            endpoint.status, endpoint.failure_reason = "Failed", reason[:MAX_REASON]
            endpoint.state = msgspec.to_builtins(Fleet(str(endpoint.state.get("config", ""))))
        self._stop_instances(name, but=[])

    def _stop_instances(self, name: str, but: Sequence[Instance]) -> None:
        names = {each.spec.name for each in but}
        for job in self._jobs.records.unfinished():
            if job.spec.parent == Kind.ENDPOINT.key(name) and job.spec.name not in names:
                with suppress(WrongStatus, NoSuchJob):
                    self._jobs.stop(job.spec.name)

    def _see_to_coming(self, endpoint: Resource, fleet: Fleet, found: dict[str, Job | str]) -> None:
        jobs = [found[each.spec.name] for each in fleet.coming]
        if reason := next(filter(None, map(_why_gone, jobs)), None):
            endpoint.status = "InService" if fleet.live else "Failed"
            endpoint.failure_reason = reason
            fleet.next_config, fleet.coming = None, []
        elif fleet.next_config and all(isinstance(job, Job) and _is_serving(job) for job in jobs):
            endpoint.status = "InService"
            fleet.config, fleet.live = fleet.next_config, fleet.coming
            fleet.next_config, fleet.coming = None, []

    def _see_to_live(self, endpoint: Resource, fleet: Fleet, found: dict[str, Job | str]) -> None:
        """One that has served and then failed is replaced. One that someone has stopped isn't."""
        for instance in list(fleet.live):
            job = found[instance.spec.name]
            instance.has_served |= isinstance(job, Job) and job.state.attempt.serving
            if not (reason := _why_gone(job)):
                continue
            fleet.live.remove(instance)
            if instance.has_served and isinstance(job, Job) and job.state.status is Status.FAILED:
                name = next(self._free_names(endpoint.name, [*fleet.live, *fleet.coming]))
                fleet.live.append(
                    Instance(structs.replace(instance.spec, name=name), instance.weight)
                )
                self.rounds.call_for(endpoint.name)
            elif not fleet.live and endpoint.status == "InService":
                endpoint.status, endpoint.failure_reason = "OutOfService", reason

    def _job_of(self, instance: Instance) -> Job | str:
        """Started if it hasn't been, or else why it can't be."""
        try:
            return self._jobs.records.get(instance.spec.name)
        except NoSuchJob:
            try:
                return (
                    "Its job was deleted."
                    if instance.has_served
                    else self._jobs.create(instance.spec, {}, {})
                )
            except UserError as refusal:
                return str(refusal)

    def _admitted(self, name: str, instances: Sequence[Instance]) -> list[Instance]:
        for instance in instances:
            self._jobs.admit(instance.spec)
        return [
            Instance(structs.replace(each.spec, name=key), each.weight)
            for each, key in zip(instances, self._free_names(name, []), strict=False)
        ]

    def _free_names(self, name: str, taken: Sequence[Instance]) -> Iterator[str]:
        keys = (f"{Kind.ENDPOINT.key(name)}-{number}" for number in count(1))
        planned = {each.spec.name for each in taken}
        return (key for key in keys if key not in planned and not self._jobs.records.exists(key))

    @contextmanager
    def _editing(self, name: str) -> Iterator[tuple[Resource, Fleet]]:
        with self._resources.edit(Kind.ENDPOINT, name) as endpoint:
            yield endpoint, (fleet := fleet_of(endpoint))
            endpoint.state = msgspec.to_builtins(fleet)


def _is_serving(job: Job) -> bool:
    return job.state.attempt.serving and job.state.status is Status.IN_PROGRESS


def _why_gone(job: Job | str) -> str | None:
    if isinstance(job, str):
        return job
    if not job.state.status.ended:
        return None
    if not (reason := job.state.failure_reason):
        return f"{job.spec.name} was stopped."
    variant = job.spec.serving.variant if job.spec.serving else ""
    lead = (
        f"The primary container for production variant {variant} did not pass the ping health check"
    )
    # A server that timed out has a reason that says so already; one that crashed doesn't.
    timed_out = any(exit_.never_healthy for exit_ in job.state.attempt.exits)
    if job.state.end_reason is EndReason.PROGRAM_FAILED and not timed_out:
        reason = f"{lead}. {reason.removeprefix(ALGORITHM_ERROR_PREFIX)}"
    return reason[:MAX_REASON]
