"""Runs tuning jobs. A trial is written down before its job is made, so a restart loses none."""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import structs

from trainshed.controllers.reconciler import Reconciler
from trainshed.controllers.tuning.state import Trial, TuningJob
from trainshed.core.errors import Problem, UserError
from trainshed.core.findings import Cause, Finding, Severity
from trainshed.core.job import Job, Status
from trainshed.core.resource_ref import ResourceRef
from trainshed.core.spec import JobKind, JobSpec
from trainshed.diagnosis.helpers import amended
from trainshed.diagnosis.problems import finding_for
from trainshed.jobs.errors import WrongStatus
from trainshed.jobs.service import JobService
from trainshed.store.jobs import NoSuchJob
from trainshed.store.metrics import WHOLE_JOB, Series
from trainshed.store.resources import Resource
from trainshed.store.store import Store

if TYPE_CHECKING:
    from trainshed.controllers.tuning.search import Search

# In a row, for one cause. Once a trial has worked, it may be only part of the ranges that fails.
FAILURES_AT_FIRST, FAILURES_LATER = 3, 8
MAX_REASON = 1024
NO_OBJECTIVE = "no-objective"
UNFINISHED = ("InProgress", "Stopping")


class TuningController:
    def __init__(
        self, jobs: JobService, store: Store, to_spec: Callable[[dict[str, Any], str], JobSpec]
    ) -> None:
        self._jobs = jobs
        self._store = store
        self._to_spec = to_spec
        self._searches: dict[tuple[str, int], Search] = {}
        self.reconciler = Reconciler(self._reconcile, self._fail)

    def create(self, tuning: Resource, tuning_job: TuningJob) -> None:
        for number in range(len(tuning_job.definitions)):
            request = _request(tuning_job, Trial(tuning.name, number, {}, tuning.name))
            self._jobs.admit(self._to_spec(request, tuning.region))
        state = msgspec.to_builtins(tuning_job)
        self._store.resources.add(structs.replace(tuning, status="InProgress", state=state))
        self.reconciler.enqueue(tuning.name)

    def stop(self, name: str) -> None:
        with self.reconciler.lock, self._store.resources.edit(JobKind.TUNING, name) as tuning:
            if tuning.status not in UNFINISHED:
                raise WrongStatus(
                    f"The request was rejected because the tuning job is in status {tuning.status}."
                )
            tuning.status, tuning.state["ending"] = "Stopping", tuning.state["ending"] or "Stopped"
        self.reconciler.enqueue(name)

    def delete(self, name: str) -> None:
        """Its trials stay, as on AWS."""
        with self.reconciler.lock:
            if (status := self._store.resources.get(JobKind.TUNING, name).status) in UNFINISHED:
                raise WrongStatus(f"{name} is {status}. Stop it before deleting it.")
            self._store.resources.delete(JobKind.TUNING, name)

    def explain(self, name: str) -> list[Finding]:
        """What the latest trial to fail for each cause ran into."""
        tuning = self._store.resources.get(JobKind.TUNING, name)
        trials = TuningJob.of(tuning).trials
        latest, findings = {trial.cause: trial for trial in trials if trial.cause}, []
        severity = Severity.ERROR if tuning.status == "Failed" else Severity.WARNING
        for cause, trial in sorted(latest.items(), key=lambda item: -(item[1].ended or 0)):
            found: list[Finding] = []
            with suppress(NoSuchJob):
                found = [each for each in self._jobs.explain(trial.name) if each.cause == cause]
            named = Cause.INVALID_REQUEST if cause == NO_OBJECTIVE else Cause(cause)
            problem = trial.problem or Problem(named, trial.reason or "")
            finding = found[0] if found else finding_for(problem)
            share = f"{sum(each.cause == cause for each in trials)} of {len(trials)} trials"
            findings.append(amended(finding, f"{share}, last {trial.name}", severity=severity))
        return findings

    def _reconcile(self, name: str) -> None:
        tuning = self._store.resources.find(JobKind.TUNING, name)
        if tuning is None or tuning.status not in UNFINISHED:
            return
        tuning_job = TuningJob.of(tuning)
        hopeless = [
            trial.name for trial in tuning_job.trials if self._follow(tuning, tuning_job, trial)
        ]
        reason = tuning.failure_reason
        if not tuning_job.ending:
            tuning_job.ending, reason = _ending(tuning_job, tuning.created)
        added = not tuning_job.ending and self._add_trials(name, tuning_job)
        running = [trial.name for trial in tuning_job.trials if trial.running]
        with self._store.resources.edit(JobKind.TUNING, name) as stored:
            stored.state, stored.failure_reason = msgspec.to_builtins(tuning_job), reason
            if tuning_job.ending and not running:
                stored.status, stored.ended = tuning_job.ending, time.time()
        for job in running if tuning_job.ending else hopeless:
            with suppress(WrongStatus, NoSuchJob):
                self._jobs.stop(job)
        if stored.ended:
            for number in range(len(tuning_job.definitions)):
                self._searches.pop((name, number), None)
        elif added or tuning_job.max_seconds:
            self.reconciler.enqueue(name, 0 if added else 1)

    def _fail(self, name: str, reason: str) -> None:
        """Ends a tuning job that can't be looked at, and stops its trials."""
        with self._store.resources.edit(JobKind.TUNING, name) as tuning:
            tuning.status, tuning.ended = "Failed", time.time()
            tuning.failure_reason = reason[:MAX_REASON]
            with suppress(msgspec.ValidationError):  # its record may be what is wrong
                tuning_job = TuningJob.of(tuning)
                tuning_job.ending = "Failed"
                for trial in tuning_job.trials:
                    if trial.running:
                        trial.status, trial.ended = "Stopped", tuning.ended
                tuning.state = msgspec.to_builtins(tuning_job)
        for job in self._store.jobs.unfinished():
            if job.spec.parent == ResourceRef(JobKind.TUNING, name):
                with suppress(WrongStatus, NoSuchJob):
                    self._jobs.stop(job.spec.name)

    def _follow(self, tuning: Resource, tuning_job: TuningJob, trial: Trial) -> bool:
        """Brings its record up to date. Returns whether it should be stopped."""
        search = self._search(tuning.name, tuning_job, trial.definition)
        metric = tuning_job.definitions[trial.definition].metric
        if not trial.running and search.is_done_with(trial):
            return False
        if trial.running:
            try:
                _copy_progress(self._job_of(tuning, tuning_job, trial), trial, metric)
            except UserError as refusal:
                trial.status, trial.ended = "Failed", time.time()
                _note_problem(trial, refusal.problem)
        prunes = tuning_job.stops_early or tuning_job.strategy == "Hyperband"
        points = (
            self._store.metrics.points(Series(trial.name, WHOLE_JOB, metric), 0, math.inf)
            if prunes
            else []
        )
        return search.observe(trial, [value for _, value in points])

    def _job_of(self, tuning: Resource, tuning_job: TuningJob, trial: Trial) -> Job:
        with suppress(NoSuchJob):
            return self._store.jobs.get(trial.name)
        if trial.created:
            raise UserError(f"{trial.name} was deleted before the tuning job had seen its end.")
        request = _request(tuning_job, trial)
        spec = self._to_spec(request, tuning.region)
        spec = structs.replace(
            spec, owner=tuning.owner, parent=ResourceRef(JobKind.TUNING, tuning.name)
        )
        return self._jobs.create(spec, request, tuning.tags)

    def _add_trials(self, name: str, tuning_job: TuningJob) -> bool:
        trials = tuning_job.trials
        room = min(
            tuning_job.budget - len(trials), tuning_job.parallel - sum(t.running for t in trials)
        )
        for _ in range(room):
            by_definition = {
                number: earlier
                for number, definition in enumerate(tuning_job.definitions)
                for earlier in [[trial for trial in trials if trial.definition == number]]
                if tuning_job.strategy != "Grid" or len(earlier) < definition.grid_size()
            }
            number = min(by_definition, key=lambda number: len(by_definition[number]))
            search = self._search(name, tuning_job, number)
            key = f"{name}-{len(trials) + 1:03}-{secrets.token_hex(4)}"
            trials.append(Trial(key, number, search.propose(by_definition[number]), name))
            search.observe(trials[-1], [])
        return room > 0

    def _search(self, name: str, tuning_job: TuningJob, number: int) -> "Search":
        from trainshed.controllers.tuning.search import Search  # Optuna is slow to import

        if (name, number) not in self._searches:
            self._searches[name, number] = Search(tuning_job, number)
        return self._searches[name, number]


def _request(tuning_job: TuningJob, trial: Trial) -> dict[str, Any]:
    definition = tuning_job.definitions[trial.definition]
    request: dict[str, Any] = definition.request | {"TrainingJobName": trial.name}
    objective = {"_tuning_objective_metric": definition.metric}
    request["HyperParameters"] = request.get("HyperParameters", {}) | objective | trial.values
    if shared := request.get("CheckpointConfig"):
        request["CheckpointConfig"] = shared | {
            "S3Uri": f"{shared['S3Uri'].rstrip('/')}/{trial.name}"
        }
    return request


def _copy_progress(job: Job, trial: Trial, metric: str) -> None:
    state = job.state
    trial.status, trial.reason = state.status, state.failure_reason
    trial.created, trial.started, trial.ended = state.created, state.started, state.ended
    if not state.status.ended:
        return
    if state.status is Status.FAILED:
        trial.cause = Cause.SERVICE_ERROR
        if state.findings:
            first = state.findings[0]
            trial.cause = first.cause
            trial.problem = Problem(first.cause, first.summary, first.fix, first.only_here)
    elif state.non_finite_counts.get(metric):
        fix = "Narrow the ranges, the learning rate's first"
        _note_problem(
            trial, Problem(Cause.NUMERIC_DIVERGENCE, f"{metric} was NaN or infinite", fix)
        )
    elif metric in state.final_metrics:
        trial.objective = state.final_metrics[metric].value
    elif state.status is Status.COMPLETED:
        regex = next(each.regex for each in job.spec.metrics if each.name == metric)
        summary = f"no line of the log matches the objective, {metric}"
        _note_problem(trial, Problem(Cause.INVALID_REQUEST, summary, f"Print a match of {regex}"))
        trial.cause = NO_OBJECTIVE


def _note_problem(trial: Trial, problem: Problem) -> None:
    trial.cause = problem.cause
    trial.reason = problem.message
    trial.problem = problem


def _ending(tuning_job: TuningJob, created: float) -> tuple[str | None, str | None]:
    """The status that it should end with, if it should, and the FailureReason."""
    ended = sorted((t for t in tuning_job.trials if not t.running), key=lambda t: t.ended or 0)
    ranked, spent = tuning_job.ranked(ended), len(ended) == tuning_job.budget
    streak = FAILURES_LATER if ranked else FAILURES_AT_FIRST
    last = ended[-streak:]
    alike = len(last) == streak and len({t.cause for t in last}) == 1 and last[-1].cause
    if alike and not (spent and ranked):
        lead = f"{streak} trials in a row failed for one cause."
        return "Failed", f"{lead} {last[-1].name}: {last[-1].reason}"[:MAX_REASON]
    if spent and not ranked:
        why = last[-1].reason or last[-1].status
        return "Failed", f"No training job succeeded. {last[-1].name}: {why}"[:MAX_REASON]
    sign = 1 if tuning_job.definitions[0].maximize else -1
    reached = (
        ranked
        and tuning_job.target is not None
        and sign * (ranked[0].objective or 0) >= sign * tuning_job.target
    )
    stalled = tuning_job.patience and tuning_job.not_improving() >= tuning_job.patience
    out_of_time = tuning_job.max_seconds and time.time() - created > tuning_job.max_seconds
    return ("Completed" if spent or reached or stalled or out_of_time else None), None
