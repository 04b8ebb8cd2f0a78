"""An endpoint is a set of serving jobs. A new set takes over only once all of it answers."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count

import msgspec
from msgspec import Struct, field, structs

from trainshed.controllers.reconciler import Reconciler
from trainshed.core.errors import UserError
from trainshed.core.job import EndReason, Job, Status
from trainshed.core.resource_ref import ResourceRef
from trainshed.core.spec import JobKind, JobSpec
from trainshed.executor.invoke import InvokeRequest, InvokeResponse
from trainshed.job_kinds.endpoint_instance import variant_of, with_number
from trainshed.jobs.errors import BadRequest, WrongStatus
from trainshed.jobs.finish.failure_reason import ALGORITHM_ERROR_PREFIX
from trainshed.jobs.service import JobService
from trainshed.store.jobs import NoSuchJob
from trainshed.store.resources import NoSuchResource, Resource
from trainshed.store.store import Store

MAX_REASON = 1024


class EndpointInstance(Struct):
    spec: JobSpec
    weight: float  # its variant's
    has_served: bool = False

    @property
    def variant(self) -> str:
        return variant_of(self.spec)


class EndpointState(Struct):
    config: str
    current: list[EndpointInstance] = field(default_factory=list, name="live")
    next_config: str | None = None
    pending: list[EndpointInstance] = field(default_factory=list, name="coming")


def endpoint_state(endpoint: Resource) -> EndpointState:
    return msgspec.convert(endpoint.state, EndpointState)


class EndpointController:
    def __init__(self, jobs: JobService, store: Store) -> None:
        self._jobs = jobs
        self._store = store
        self._resources = store.resources
        self._routes: dict[str, list[tuple[EndpointInstance, Job]]] = {}
        self.reconciler = Reconciler(self._reconcile, self._fail)
        names = {each.name for each in self._resources.all(JobKind.ENDPOINT)}
        names |= {
            job.spec.aws_name
            for job in store.jobs.unfinished()
            if job.spec.kind is JobKind.ENDPOINT
        }
        with self.reconciler.lock:
            for name in names:
                self.reconciler.look_now(name)

    def create(
        self, endpoint: Resource, config: str, instances: Sequence[EndpointInstance]
    ) -> None:
        with self.reconciler.lock:
            state = EndpointState(config, [], config, self._admitted(endpoint.name, instances))
            self._resources.add(
                structs.replace(endpoint, status="Creating", state=msgspec.to_builtins(state))
            )
        self.reconciler.enqueue(endpoint.name)

    def update(self, name: str, config: str, instances: Sequence[EndpointInstance]) -> None:
        with self.reconciler.lock:
            pending = self._admitted(name, instances)
            with self._editing(name) as (endpoint, state):
                if endpoint.status not in ("InService", "OutOfService"):
                    doing = "failed" if endpoint.status == "Failed" else "in-progress"
                    raise WrongStatus(f'Cannot update {doing} endpoint "{endpoint.arn}".')
                if config == state.config:
                    raise BadRequest(
                        f'Cannot update endpoint "{endpoint.arn}" with the currently in use '
                        f'endpoint configuration "{config}".'
                    )
                endpoint.status, endpoint.failure_reason = "Updating", None
                state.next_config, state.pending = config, pending
        self.reconciler.enqueue(name)

    def delete(self, name: str) -> None:
        """Its jobs stay, stopped, for their logs."""
        with self.reconciler.lock:
            self._resources.delete(JobKind.ENDPOINT, name)
            self._reconcile(name)

    def invoke(
        self, name: str, variant: str | None, invocation: InvokeRequest
    ) -> tuple[Job, InvokeResponse] | None:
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
        return job, self._jobs.hosts(job).invoke(invocation)

    def _reconcile(self, name: str) -> None:
        wanted: list[EndpointInstance] = []
        if self._resources.find(JobKind.ENDPOINT, name):
            state = endpoint_state(self._resources.get(JobKind.ENDPOINT, name))
            found = {
                each.spec.name: self._job_of(each) for each in (*state.current, *state.pending)
            }
            with self._editing(name) as (endpoint, state):
                self._reconcile_pending(endpoint, state, found)
                self._reconcile_current(endpoint, state, found)
            wanted = [*state.current, *state.pending]
            jobs = ((each, found.get(each.spec.name)) for each in state.current)
            self._routes[name] = [
                (each, job) for each, job in jobs if isinstance(job, Job) and _is_serving(job)
            ]
        else:
            self._routes.pop(name, None)
        self._stop_instances(name, but=wanted)

    def _fail(self, name: str, reason: str) -> None:
        self._routes.pop(name, None)
        with suppress(NoSuchResource), self._resources.edit(JobKind.ENDPOINT, name) as endpoint:
            endpoint.status, endpoint.failure_reason = "Failed", reason[:MAX_REASON]
            endpoint.state = msgspec.to_builtins(
                EndpointState(str(endpoint.state.get("config", "")))
            )
        self._stop_instances(name, but=[])

    def _stop_instances(self, name: str, but: Sequence[EndpointInstance]) -> None:
        names = {each.spec.name for each in but}
        for job in self._store.jobs.unfinished():
            if (
                job.spec.parent == ResourceRef(JobKind.ENDPOINT, name)
                and job.spec.name not in names
            ):
                with suppress(WrongStatus, NoSuchJob):
                    self._jobs.stop(job.spec.name)

    def _reconcile_pending(
        self, endpoint: Resource, state: EndpointState, found: dict[str, Job | str]
    ) -> None:
        jobs = [found[each.spec.name] for each in state.pending]
        if reason := next(filter(None, map(_why_gone, jobs)), None):
            endpoint.status = "InService" if state.current else "Failed"
            endpoint.failure_reason = reason
            state.next_config, state.pending = None, []
        elif state.next_config and all(isinstance(job, Job) and _is_serving(job) for job in jobs):
            endpoint.status = "InService"
            state.config, state.current = state.next_config, state.pending
            state.next_config, state.pending = None, []

    def _reconcile_current(
        self, endpoint: Resource, state: EndpointState, found: dict[str, Job | str]
    ) -> None:
        """One that has served and then failed is replaced. One that someone has stopped isn't."""
        for instance in list(state.current):
            job = found[instance.spec.name]
            instance.has_served |= isinstance(job, Job) and job.state.attempt.serving
            if not (reason := _why_gone(job)):
                continue
            state.current.remove(instance)
            if instance.has_served and isinstance(job, Job) and job.state.status is Status.FAILED:
                spec = self._numbered(instance.spec, [*state.current, *state.pending])
                state.current.append(EndpointInstance(spec, instance.weight))
                self.reconciler.enqueue(endpoint.name)
            elif not state.current and endpoint.status == "InService":
                endpoint.status, endpoint.failure_reason = "OutOfService", reason

    def _job_of(self, instance: EndpointInstance) -> Job | str:
        """Started if it hasn't been, or else why it can't be."""
        try:
            return self._store.jobs.get(instance.spec.name)
        except NoSuchJob:
            try:
                return (
                    "Its job was deleted."
                    if instance.has_served
                    else self._jobs.create(instance.spec, {}, {})
                )
            except UserError as refusal:
                return str(refusal)

    def _admitted(self, name: str, instances: Sequence[EndpointInstance]) -> list[EndpointInstance]:
        for instance in instances:
            self._jobs.admit(instance.spec)
        numbered: list[EndpointInstance] = []
        for each in instances:
            numbered.append(EndpointInstance(self._numbered(each.spec, numbered), each.weight))
        return numbered

    def _numbered(self, spec: JobSpec, taken: Sequence[EndpointInstance]) -> JobSpec:
        """Gives an instance the lowest number that no job and none of `taken` has."""
        planned = {each.spec.name for each in taken}
        candidates = (with_number(spec, number) for number in count(1))
        return next(
            each
            for each in candidates
            if each.name not in planned and not self._store.jobs.exists(each.name)
        )

    @contextmanager
    def _editing(self, name: str) -> Iterator[tuple[Resource, EndpointState]]:
        with self._resources.edit(JobKind.ENDPOINT, name) as endpoint:
            yield endpoint, (state := endpoint_state(endpoint))
            endpoint.state = msgspec.to_builtins(state)


def _is_serving(job: Job) -> bool:
    return job.state.attempt.serving and job.state.status is Status.IN_PROGRESS


def _why_gone(job: Job | str) -> str | None:
    if isinstance(job, str):
        return job
    if not job.state.status.ended:
        return None
    if not (reason := job.state.failure_reason):
        return f"{job.spec.name} was stopped."
    variant = variant_of(job.spec)
    lead = (
        f"The primary container for production variant {variant} did not pass the ping health check"
    )
    # A server that timed out has a reason that says so already; one that crashed doesn't.
    timed_out = any(exit_.never_healthy for exit_ in job.state.attempt.exits)
    if job.state.end_reason is EndReason.PROGRAM_FAILED and not timed_out:
        reason = f"{lead}. {reason.removeprefix(ALGORITHM_ERROR_PREFIX)}"
    return reason[:MAX_REASON]
