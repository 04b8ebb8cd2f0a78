"""Experiments hold trials, and trials hold components: runs, and one for each job.

A job gets its component when components are next asked about, so starting a job costs nothing
more, and jobs that are older than this code have theirs too.
"""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from trainshed.core.account import ACCOUNT_ID
from trainshed.core.errors import UserError
from trainshed.core.job import Job
from trainshed.core.resource_ref import ResourceRef
from trainshed.resources.trial_components import component_name, is_tracked, settings_of
from trainshed.store.jobs import NoSuchJob
from trainshed.store.lineage import Link, Logged, Relation
from trainshed.store.resources import NoSuchResource, Resource
from trainshed.store.store import Store

EXPERIMENT = "experiment"
TRIAL = "experiment-trial"
COMPONENT = "experiment-trial-component"
TITLES = {EXPERIMENT: "Experiment", TRIAL: "Trial", COMPONENT: "TrialComponent"}
ADOPTED_AT_ONCE = 500


def new_entity(kind: str, region: str, request: dict[str, Any], owner: str | None) -> Resource:
    """Returns the record of a new experiment, trial or trial component.

    As on AWS, names that differ only in letter case are the same.
    """
    name = request[f"{TITLES[kind]}Name"]
    return Resource(
        kind=kind,
        name=name.lower(),
        arn=f"arn:aws:sagemaker:{region}:{ACCOUNT_ID}:{kind}/{name.lower()}",
        region=region,
        request={"DisplayName": name} | request,
        owner=owner,
    )


def name_of(entity: Resource) -> str:
    """Returns an entity's name in the letter case that it was created with."""
    return str(entity.request[f"{TITLES[entity.kind]}Name"])


class Experiments:
    """Stores experiments, trials and trial components, and which of them belongs to which."""

    def __init__(self, store: Store) -> None:
        self._resources, self._jobs, self.lineage = store.resources, store.jobs, store.lineage
        # Held from looking at who belongs to what until the change that depends on it.
        self._lock = threading.RLock()

    def create(self, entity: Resource) -> None:
        with self._up_to_date():
            links = []
            if entity.kind == TRIAL:
                experiment = self.get(EXPERIMENT, entity.request["ExperimentName"])
                links.append(_membership(entity, experiment))
            if self._resources.find(entity.kind, entity.name):
                # The SDKs look for "already exists", and then load it.
                raise UserError(
                    f"{TITLES[entity.kind]} names must be unique within an AWS account, and "
                    f"{name_of(entity)} already exists."
                )
            self.lineage.add([(entity, None)], links)

    def find(self, kind: str, name: str) -> Resource | None:
        """Returns the entity with this name or ARN, or None."""
        with self._up_to_date():
            return self._resources.find(kind, name.rpartition("/")[2].lower())

    def get(self, kind: str, name: str) -> Resource:
        if entity := self.find(kind, name):
            return entity
        raise NoSuchResource(kind, name)

    def all(self, kind: str) -> list[Resource]:
        with self._up_to_date():
            return self._resources.all(kind)

    @contextmanager
    def edit(self, kind: str, name: str) -> Iterator[Resource]:
        with self._resources.edit(kind, self.get(kind, name).name) as entity:
            yield entity

    def delete(self, kind: str, name: str) -> Resource:
        with self._lock:
            entity = self.get(kind, name)
            held = self.parents(entity) if kind == COMPONENT else self.members(entity)
            if held:
                advice = {
                    EXPERIMENT: "still has the trial {}. Delete its trials first.",
                    TRIAL: "still has the component {}. Disassociate its components first.",
                    COMPONENT: "is still in the trial {}. Disassociate it first.",
                }[kind]
                raise UserError(f"{TITLES[kind]} {name} {advice.format(name_of(held[0]))}")
            self._resources.delete(kind, entity.name)
            return entity

    def associate(self, component: Resource, trial: Resource) -> None:
        with self._lock:
            self.lineage.link(_membership(component, trial))

    def disassociate(self, component: Resource, trial: Resource) -> None:
        self.lineage.unlink(Relation.MEMBER, component.ref, trial.ref)

    def members(self, entity: Resource) -> list[Resource]:
        return self._sources(Relation.MEMBER, entity)

    def components_in(self, entity: Resource) -> list[Resource]:
        """Lists the components of a trial, or of all of an experiment's trials."""
        trials = [entity] if entity.kind == TRIAL else self.members(entity)
        found = {each.name: each for trial in trials for each in self.members(trial)}
        return list(found.values())

    def parents(self, entity: Resource) -> list[Resource]:
        links = self.lineage.links(Relation.MEMBER, source=entity.ref)
        return list(filter(None, (self._resources.find(*link.target) for link in links)))

    def jobs_of(self, run: Resource) -> list[Resource]:
        """Lists the components of the jobs that were started in a run."""
        return self._sources(Relation.FEEDS, run)

    def job_of(self, component: Resource) -> Job | None:
        with suppress(NoSuchJob):
            return self._jobs.by_id(component.state["job"]) if component.state else None
        return None

    def component_of(self, job_arn: str) -> Resource | None:
        """Returns a job's component. Letter case is ignored, as the SDKs lower the ARN's."""
        kind, _, name = job_arn.rpartition(":")[2].partition("/")
        found = self.find(COMPONENT, component_name(name, kind.removesuffix("-job")))
        source = found.request.get("Source", {}).get("SourceArn", "") if found else ""
        return found if source.lower() == job_arn.lower() else None

    def points(self, component: Resource, metric: str) -> list[Logged]:
        """Returns a metric's points in time order. A run's include those of its jobs."""
        owners = [component, *self.jobs_of(component)]
        found = (point for each in owners for point in self.lineage.points(each.ref, metric))
        return sorted(found, key=lambda point: point.at)

    def admit(self, config: Mapping[str, str]) -> None:
        """Raises an error unless everything that a job's ExperimentConfig names exists."""
        kinds = {"ExperimentName": EXPERIMENT, "TrialName": TRIAL, "RunName": COMPONENT}
        named = {kind: self.get(kind, config[key]) for key, kind in kinds.items() if key in config}
        if EXPERIMENT in named and TRIAL in named:
            actual = named[TRIAL].request["ExperimentName"]
            if actual.lower() != named[EXPERIMENT].name:
                raise UserError(
                    f"ExperimentConfig: the trial {config['TrialName']} is in the experiment "
                    f"{actual}, not in {config['ExperimentName']}."
                )

    def _sources(self, relation: Relation, target: Resource) -> list[Resource]:
        links = self.lineage.links(relation, target=target.ref)
        return list(filter(None, (self._resources.find(*link.source) for link in links)))

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        """Holds the lock, and first creates the components of the jobs that have none yet."""
        with self._lock:
            while jobs := self._jobs.newer_than(self.lineage.last_adopted(), ADOPTED_AT_ONCE):
                entities: list[tuple[Resource, int | None]] = []
                links: list[Link] = []
                for job in jobs:
                    if is_tracked(job):
                        self._adopt(job, entities, links)
                self.lineage.add(entities, links, adopted=jobs[-1].id)
            yield

    def _adopt(
        self, job: Job, entities: list[tuple[Resource, int | None]], links: list[Link]
    ) -> None:
        spec, config = job.spec, job.request.get("ExperimentConfig", {})
        component = new_entity(COMPONENT, spec.region, settings_of(job), spec.owner)
        component.created = component.modified = job.state.created
        component.state, component.tags = {"job": job.id}, self._jobs.tags(job.id)
        entities.append((component, job.id))
        ours, now = component.ref, job.state.created
        if run := config.get("RunName"):
            component.request["RunName"] = run
            links.append(Link(Relation.FEEDS, ours, ResourceRef(COMPONENT, run.lower()), now))
        if trial_name := config.get("TrialName"):
            links.append(Link(Relation.MEMBER, ours, ResourceRef(TRIAL, trial_name.lower()), now))
        elif experiment := self._resources.find(
            EXPERIMENT, config.get("ExperimentName", "").lower()
        ):
            request = {
                "TrialName": name_of(component),
                "ExperimentName": name_of(experiment),
                "Source": component.request["Source"],
            }
            trial = new_entity(TRIAL, spec.region, request, spec.owner)
            trial.created = trial.modified = now
            entities.append((trial, None))
            links += [_membership(trial, experiment), _membership(component, trial)]


def _membership(member: Resource, of: Resource) -> Link:
    return Link(Relation.MEMBER, member.ref, of.ref, time.time())
