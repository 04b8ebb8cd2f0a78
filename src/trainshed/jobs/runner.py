"""Sees one job through from wherever its record says it is, in a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import structs

from trainshed.backends.base import AttemptContext, AttemptHandle, Reservation
from trainshed.config import Config, load_config
from trainshed.core.errors import Problem, UserError
from trainshed.core.events import Fault, Stage, StopReason
from trainshed.core.findings import Cause, Severity
from trainshed.core.job import EndReason, Job, JobState, SecondaryStatus, Status
from trainshed.core.plan import Gpu
from trainshed.core.spec import JobKind
from trainshed.core.workspace import Workspace
from trainshed.diagnosis.render import describe
from trainshed.jobs import state_machine
from trainshed.jobs.dependencies import JobDependencies
from trainshed.jobs.errors import ExceedsCapacity
from trainshed.jobs.finish import repack
from trainshed.jobs.finish.end_reason import (
    Outcome,
    StartAborted,
    decide_end_reason,
    upload_problem,
)
from trainshed.jobs.finish.failure_reason import FailureReport, build_failure_report
from trainshed.jobs.finish.give_up import give_up
from trainshed.jobs.inputs.s3_listing import Listings
from trainshed.jobs.inputs.staging import Staging
from trainshed.jobs.monitor.event_consumer import EventConsumer
from trainshed.jobs.monitor.upload_cutoff import UploadCutoff
from trainshed.jobs.pending import PendingTimer
from trainshed.jobs.prepare import allocation, preflight
from trainshed.jobs.prepare.cancellation import unless_cancelled
from trainshed.jobs.prepare.node import ProgressThrottle
from trainshed.jobs.time_limits import preparation_limit
from trainshed.jobs.writer import JobWriter
from trainshed.preflight.run import PreflightReport
from trainshed.runtimes.errors import BuildCancelled
from trainshed.store.jobs import NoSuchJob
from trainshed.store.server_files import new_keys
from trainshed.util.file_trees import holds_content, remove_tree
from trainshed.util.full_disk import is_disk_full

RETRY_SECONDS = CONFIG_SECONDS = 2
FRESH_SECONDS = 0.1  # after a longer wait, the channels are listed again
DISK_FULL = Problem(
    Cause.DISK_FULL,
    "The disk that holds trainshed's data is full",
    "Free some space and run the job again; `trainshed gc` removes what is no longer needed.",
    only_here=True,
)

logger = logging.getLogger(__name__)


class Runner:
    def __init__(
        self, dependencies: JobDependencies, job: Job, on_done: Callable[["Runner"], None]
    ) -> None:
        self.job_id = job.id
        self._job = job  # as it was when its latest attempt was taken up
        self._dependencies = dependencies
        self._writer = JobWriter(dependencies.store, job)
        self._cancelled = threading.Event()
        self._ran_out: StopReason | None = None  # the limit that cancelled its preparation
        self._hurried = threading.Event()
        self._handle = dependencies.backend.recover(job, self._workspace(job))
        self._in_line = False
        self._thread = threading.Thread(target=self._run, args=(on_done,), daemon=True)
        if job.state.status is Status.STOPPING:
            self._cancelled.set()
        if job.spec.kind is JobKind.ENDPOINT:
            dependencies.queue.exempt(job.id)
        if self._handle:
            dependencies.queue.occupy(job.id, job.spec.owner, job.state.attempt.gpus)

    def start(self, job: Job, config: Config) -> None:
        # Here and not in the thread, so that jobs take their turns in the order that they came.
        if not (self._handle or job.state.attempt.upload_only or _has_begun(job)):
            self._join_line(job, config)
        self._thread.start()

    def stop(self) -> None:
        self._ran_out = None
        self._cancelled.set()
        self._dependencies.queue.withdraw(self.job_id)
        self.signal(StopReason.REQUESTED)

    def hurry(self) -> None:
        """Cuts the grace period of a stop, and the packing after it, to a few seconds."""
        self._hurried.set()
        if handle := self._handle:
            handle.hurry()

    def signal(self, reason: StopReason) -> None:
        if handle := self._handle:
            handle.stop(reason)

    def join(self) -> None:
        self._thread.join()

    def _run(self, on_done: Callable[["Runner"], None]) -> None:
        try:
            self._run_attempts()
        except NoSuchJob:
            pass
        except Exception as error:
            logger.exception("Can't follow %s", self._job.spec.name)
            handle, self._handle = self._handle, None
            give_up(self._dependencies, self._job, self._workspace(self._job), handle, error)
        try:
            for folder in self._dependencies.warm_pools.abandoned_folders():
                remove_tree(folder)
        finally:
            on_done(self)

    def _run_attempts(self) -> None:
        """Waits out a full disk, since the supervisor carries on and its event log loses
        nothing.
        """
        ended = reported = False
        while not ended:
            try:
                self._job = self._dependencies.store.jobs.by_id(self.job_id)
                ended = self._attempt(self._job)
            except Exception as error:
                if not is_disk_full(error):
                    raise
                self._writer.discard()
                if not reported:
                    reported = True
                    logger.warning("The disk is full; %s waits for room", self._job.spec.name)
                time.sleep(RETRY_SECONDS)

    def _attempt(self, job: Job) -> bool:
        """Whether the job has ended."""
        if job.state.status.ended:
            return True
        workspace = self._workspace(job)
        try:
            if not self._handle and _has_begun(job):
                # A power cut or a restore has taken its folder. It must not just run again.
                raise StartAborted(decide_end_reason(self._with_sudden_death_noted(workspace)))
            handle = self._handle = self._handle or self._launch(job, workspace)
        except StartAborted as refusal:
            job = self._conclude(job, refusal.outcome)
        else:
            if self._cancelled.is_set():
                handle.stop(self._ran_out or StopReason.REQUESTED)
            if self._hurried.is_set():
                handle.hurry()
            job = self._dependencies.store.jobs.by_id(job.id)
            cutoff = UploadCutoff(job, self._cancelled, self._hurried)
            EventConsumer(job, workspace, self._writer, self._dependencies.store, cutoff).follow(
                handle
            )
            job = self._with_sudden_death_noted(workspace)
            if repack.is_needed(job, workspace):
                self._release_handle(handle)
                repack.prepare(job, workspace, self._writer)
                return False
            job = self._conclude(job, decide_end_reason(job))
            self._release_handle(handle)
        if not job.state.attempt.upload_fault:
            remove_tree(workspace.path.parent if job.state.status.ended else workspace.path)
        return job.state.status.ended

    def _release_handle(self, handle: AttemptHandle) -> None:
        """Waits for the supervisor to exit, and closes its handle."""
        self._handle = None
        while handle.wait():
            pass
        handle.close()

    def _launch(self, job: Job, workspace: Workspace) -> AttemptHandle:
        try:
            if job.state.attempt.upload_only:
                return self._dependencies.backend.retry_upload(workspace, self._cancelled)
            return self._start(job, workspace)
        except StartAborted:
            raise
        except ExceedsCapacity as error:
            raise StartAborted(Outcome(EndReason.TOO_LARGE, error.problem)) from None
        except BuildCancelled:
            raise StartAborted(self._cancellation(job)) from None
        except Exception as error:
            if job.state.attempt.upload_only:
                with self._writer.commit() as state:  # so that the model is still kept
                    state.attempt.faults.append(Fault(Stage.UPLOAD, str(error)))
                raise StartAborted(
                    decide_end_reason(self._dependencies.store.jobs.by_id(job.id))
                ) from None
            if isinstance(error, UserError):
                raise StartAborted(Outcome(EndReason.BAD_INPUT, error.problem)) from None
            if is_disk_full(error):
                raise StartAborted(Outcome(EndReason.INTERNAL_ERROR, DISK_FULL)) from None
            logger.exception("Can't start %s", job.spec.name)
            problem = Problem(Cause.SERVICE_ERROR, f"{type(error).__name__}: {error}")
            raise StartAborted(Outcome(EndReason.INTERNAL_ERROR, problem)) from None

    def _cancellation(self, job: Job) -> Outcome:
        """Records what a stop or a time limit has broken off before any supervisor started."""
        if job.state.attempt.upload_only:
            with self._writer.commit() as state:  # so that the model is still kept
                state.attempt.faults.append(Fault.cut_short(StopReason.REQUESTED))
        if not self._ran_out:
            return Outcome(EndReason.STOPPED)
        limit = "max_run" if self._ran_out is StopReason.MAX_RUN else "max_wait"
        self._writer.log_notice(
            f"Stopping: {limit} ran out while the inputs and the runtime were being prepared. "
            f"Raise {limit}."
        )
        return Outcome(EndReason(self._ran_out))

    @contextmanager
    def _within_time_limits(self, job: Job) -> Iterator[None]:
        """Cancels the preparation inside it when `max_run` or `max_wait` runs out."""
        deadline, limit = preparation_limit(job)

        def cancel() -> None:
            if not self._cancelled.is_set():
                self._ran_out = limit
                self._cancelled.set()

        timer = threading.Timer(deadline - time.time(), cancel)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _start(self, job: Job, workspace: Workspace) -> AttemptHandle:
        config = load_config(self._dependencies.store.home.config)
        listings = Listings(self._dependencies.store, job.spec)
        # Not after a restart.
        if len(job.state.transitions) == 1 and not job.state.preflight_warnings:
            with self._within_time_limits(job):
                self._preflight(job, config, listings)
        began = time.monotonic()
        gpus, reservation = self._await_turn(job, config)
        if time.monotonic() - began > FRESH_SECONDS:
            listings = Listings(self._dependencies.store, job.spec)
        with self._writer.commit() as state:
            state.attempt.gpus = gpus
            state.started = state.started or time.time()
            state_machine.advance(state, SecondaryStatus.STARTING, state_machine.PREPARING)
            state_machine.advance(state, SecondaryStatus.DOWNLOADING)
        remove_tree(workspace.path)
        workspace.path.mkdir(parents=True)
        report = ProgressThrottle(self._show_progress)
        fetching = partial(report, doing=state_machine.MESSAGES[SecondaryStatus.DOWNLOADING])
        staging = Staging(listings, workspace, self._cancelled, fetching)
        with self._within_time_limits(job):
            # Before the runtime, so that a missing object doesn't wait for a long build.
            staged = unless_cancelled(partial(staging.stage, config), self._cancelled)
            pool = self._dependencies.warm_pools.claim(job)
            context = AttemptContext(
                job, config, workspace, gpus, staged, pool, report, self._cancelled
            )
            prepared = reservation.prepare(context)
            for text in prepared.notices:
                self._writer.log_notice(text)
            with self._writer.commit() as state:
                state.attempt.runtime_prefix = prepared.runtime_prefix
                state.attempt.nodes = dict(prepared.nodes)
            return prepared.start()

    def _show_progress(self, message: str) -> None:
        with self._writer.commit() as state:
            state_machine.advance(state, SecondaryStatus.DOWNLOADING, message)

    def _preflight(self, job: Job, config: Config, listings: Listings) -> None:
        """Before the job waits for its turn, so that a doomed one ends at once."""
        if not preflight.is_wanted(job.spec):
            return
        try:
            review = unless_cancelled(
                partial(preflight.examine, listings, config, self._dependencies.runtimes),
                self._cancelled,
            )
        except BuildCancelled:
            raise
        except Exception:  # a fault of ours must not stop a job that would work
            logger.exception("Can't check %s", job.spec.name)
            review = PreflightReport(
                [], ["everything: it met an error, which is in the server's log"]
            )
        if review.errors:
            raise StartAborted(Outcome(EndReason.BAD_INPUT, preflight_errors=review.findings))
        if review.findings or review.skipped:
            for finding in review.findings:
                self._writer.log_notice("\n".join(describe(finding)))
            for skipped in review.skipped:
                self._writer.log_notice(f"Pre-flight skipped {skipped}.")
            with self._writer.commit() as state:
                state.preflight_warnings = review.findings

    def _join_line(self, job: Job, config: Config) -> None:
        wanted = 0
        with suppress(UserError):  # the config has changed since; preparing the job will say so
            available = len(self._dependencies.backend.capacity.gpus)
            wanted = allocation.gpus_wanted(job.spec, config, available)
        self._dependencies.queue.join(job.id, job.spec.owner, wanted, config.limits)
        self._in_line = True

    def _await_turn(self, job: Job, config: Config) -> tuple[list[Gpu], Reservation]:
        queue, pending = self._dependencies.queue, PendingTimer(job, self._writer, self._cancelled)
        if not self._in_line:
            self._join_line(job, config)
        gpus = queue.wait(job.id, deadline=0)
        while gpus is None:
            pending.report(queue.wait_reason(job.id))
            gpus = queue.wait(job.id, min(pending.deadline, time.time() + CONFIG_SECONDS))
            if gpus is None:
                with suppress(UserError):  # half edited. Raising a limit frees waiting jobs.
                    queue.set_limits(load_config(self._dependencies.store.home.config).limits)
        reservation = self._dependencies.backend.reserve(job, config, pending.report)
        if self._cancelled.is_set():
            raise StartAborted(Outcome(EndReason.STOPPED))
        return gpus, reservation

    def _with_sudden_death_noted(self, workspace: Workspace) -> Job:
        job = self._dependencies.store.jobs.by_id(self.job_id)
        attempt = job.state.attempt
        if attempt.finished:
            return job
        said = []
        with suppress(FileNotFoundError):
            said = workspace.supervisor_log.read_text(errors="replace").strip().splitlines()
        cause = said[-1] if said else "it was killed, or the machine restarted"
        trained = attempt.upload_only or len(attempt.exits) == len(job.spec.hosts)
        packing = trained and attempt.stop_reason is not StopReason.INTERRUPTED
        message = f"the job's supervisor died: {cause}"
        # One that said why it died would only do so again.
        resumes = not (said or trained) and _may_resume(job)
        if resumes:
            self._writer.log_notice(
                f"Spot interruption: {message}. The job will start again from its checkpoints."
            )
        with self._writer.commit() as state:
            stopping = state.status is Status.STOPPING
            last = stopping or state.retries >= job.spec.max_retries
            saved = any(holds_content(workspace.host(host.name).model) for host in job.spec.hosts)
            if stopping:
                state.attempt.stop_reason = StopReason.REQUESTED
            elif resumes:
                state.attempt.stop_reason = StopReason.INTERRUPTED
            if not packing:
                state.attempt.faults.append(Fault(Stage.SETUP, message))
            if packing or (
                last and saved and state.attempt.stop_reason is not StopReason.INTERRUPTED
            ):
                state.attempt.faults.append(Fault(Stage.UPLOAD, message))
        return self._dependencies.store.jobs.by_id(self.job_id)

    def _conclude(self, job: Job, outcome: Outcome) -> Job:
        job = self._dependencies.store.jobs.by_id(job.id)
        workspace, denials = self._workspace(job), self._dependencies.denials
        logs = self._dependencies.store.logs
        access = self._dependencies.backend.hosts(workspace)
        failure_report = build_failure_report(
            job, outcome, logs, workspace, access, denials.pop(job.id, None)
        )
        self._dependencies.backend.release(job, workspace)
        if outcome.reason in (EndReason.INTERRUPTED, EndReason.INTERNAL_ERROR):
            # A host that was cut off, and runs on, must not write beside the next attempt's.
            self._dependencies.store.jobs.replace_keys(job.id, new_keys())
        if job.spec.output_kms_key and not job.state.attempt.upload_fault:
            for plain in (workspace.hosts, workspace.outbox, workspace.checkpoints):
                remove_tree(plain)  # before anyone can see that the job has ended
        for finding in failure_report.findings:
            # With no error to draw the eye, a warning that isn't in the log would be missed.
            completed = outcome.reason is EndReason.COMPLETED
            if finding.severity is Severity.ERROR or completed or outcome.preflight_errors:
                self._writer.log_notice("\n".join(describe(finding)))
        if (unsent := job.state.attempt.unsent) and not job.state.attempt.upload_fault:
            others = f" and {len(unsent) - 1} more" if unsent[1:] else ""
            self._writer.log_notice(
                f"Warning: {unsent[0].destination}{others} never reached S3, and went with the "
                "job's disk. Older checkpoints there were left in place."
            )
        if outcome.preflight_errors:
            self._writer.log_notice(preflight.HOW_TO_SKIP)
        if outcome.reason is not EndReason.UPLOAD_FAILED and (problem := upload_problem(job)):
            self._writer.log_notice(problem)
        try:
            state = self._record_end(job, outcome, failure_report)
        except OSError as error:
            if not is_disk_full(error):
                raise
            # Without our lines in its log. Its reason says the same, and its folder can then go.
            state = self._record_end(job, outcome, failure_report)
        self._dependencies.queue.leave(job.id)
        self._in_line = False
        return structs.replace(job, state=state)

    def _record_end(self, job: Job, outcome: Outcome, failure_report: FailureReport) -> JobState:
        with self._writer.commit() as state:
            reason = outcome.reason
            if state.status is Status.STOPPING and reason is not EndReason.UPLOAD_FAILED:
                reason = EndReason.STOPPED
                failure_report = failure_report._replace(failure_reason=None)
            # Time that the machine spent switched off isn't the job's.
            at = state.attempt.last_event or time.time()
            state_machine.end_attempt(state, job.spec, reason, failure_report.failure_reason, at)
            state.findings = failure_report.findings if state.status.ended else []
        return state

    def _workspace(self, job: Job) -> Workspace:
        return Workspace(
            self._dependencies.store.home.attempt_folder(job.id, job.state.attempt.number)
        )


def _has_begun(job: Job) -> bool:
    return job.state.attempt.last_event is not None


def _may_resume(job: Job) -> bool:
    """Losing its machine is what a spot job is written for."""
    attempt = job.state.attempt
    ending = attempt.stop_reason or not all(exit_.succeeded for exit_ in attempt.exits)
    in_time = job.wait_deadline is None or time.time() < job.wait_deadline
    return job.spec.spot and job.state.status is Status.IN_PROGRESS and in_time and not ending
