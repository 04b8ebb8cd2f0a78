"""Prepares an attempt, from pre-flight to a started supervisor. This file gives the order.

`AttemptPreparer` runs on the server. `NodePreparer` runs on each machine that has hosts: in the
server for the local back end, and in the node agent on a cluster.
"""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from trainshed.backends.base import AttemptContext, AttemptHandle, Backend, PreparedAttempt
from trainshed.core.containers import several_containers
from trainshed.core.ecr import REGISTRY_SECRET
from trainshed.core.errors import Problem, UserError
from trainshed.core.events import Fault, Stage, StopReason
from trainshed.core.findings import Cause
from trainshed.core.job import EndReason, Job, SecondaryStatus
from trainshed.core.plan import Gpu, Plan, Staged
from trainshed.core.vocabulary import client_of, reword
from trainshed.core.workspace import Workspace
from trainshed.diagnosis.render import describe
from trainshed.executor.local import LocalExecutor
from trainshed.jobs import state_machine
from trainshed.jobs.admission import refuse_if_sandbox_needed
from trainshed.jobs.dependencies import JobDependencies
from trainshed.jobs.errors import ExceedsCapacity
from trainshed.jobs.finish.end_reason import Outcome, StartAborted
from trainshed.jobs.inputs.s3_listing import Listings
from trainshed.jobs.inputs.staging import Staging
from trainshed.jobs.pending import await_turn
from trainshed.jobs.prepare import preflight
from trainshed.jobs.prepare.allocation import HostAllocation
from trainshed.jobs.prepare.bytecode import compile_injected_code
from trainshed.jobs.prepare.cancellation import unless_cancelled
from trainshed.jobs.prepare.containers import for_many_models, prepare_containers
from trainshed.jobs.prepare.facts import PlanFacts, read_surroundings
from trainshed.jobs.prepare.launchers import launcher_needs
from trainshed.jobs.prepare.notices import notices_for
from trainshed.jobs.prepare.plan import make_plan
from trainshed.jobs.prepare.progress import ProgressThrottle
from trainshed.jobs.prepare.runtime import provide_runtime
from trainshed.jobs.stop_signal import StopSignal
from trainshed.jobs.time_limits import preparation_limit, runtime_limit
from trainshed.jobs.writer import JobWriter
from trainshed.preflight.run import PreflightReport
from trainshed.runtimes.errors import BuildCancelled
from trainshed.runtimes.oci.own_registry import OwnRegistry
from trainshed.runtimes.provider import Runtimes
from trainshed.store.layout import Home
from trainshed.store.server_files import Address, derived_secret
from trainshed.util.file_trees import remove_tree
from trainshed.util.full_disk import is_disk_full

FRESH_SECONDS = 0.1  # after a longer wait, the channels are listed again
DISK_FULL = Problem(
    Cause.DISK_FULL,
    "The disk that holds trainshed's data is full",
    "Free some space and run the job again; `trainshed gc` removes what is no longer needed.",
    only_here=True,
)

logger = logging.getLogger(__name__)


class AttemptPreparer:
    """Runs the steps of preparation that belong on the server, for one attempt."""

    def __init__(
        self,
        dependencies: JobDependencies,
        job: Job,
        workspace: Workspace,
        writer: JobWriter,
        stop: StopSignal,
    ) -> None:
        self._dependencies = dependencies
        self._config = dependencies.config()
        self._job = job
        self._workspace = workspace
        self._writer = writer
        self._stop = stop

    def start(self) -> AttemptHandle:
        """Prepares the attempt and starts its supervisor. Raises StartAborted if it can't."""
        try:
            return self._run_steps()
        except StartAborted:
            raise
        except Exception as error:
            raise StartAborted(self._outcome_of(error)) from None

    def _run_steps(self) -> AttemptHandle:
        dependencies, job, stop = self._dependencies, self._job, self._stop
        config = self._config
        listings = Listings(dependencies.store, job.spec)

        # 1. Check the job. This comes before the queue, so that a doomed job ends at once.
        with stop.within(preparation_limit(job)):
            self._run_preflight(listings)

        # 2. Wait for a turn in the queue, and for the back end to reserve machines.
        began = time.monotonic()
        gpus, reservation = await_turn(dependencies, job, config, self._writer, stop.cancelled)
        if time.monotonic() - began > FRESH_SECONDS:
            listings = Listings(dependencies.store, job.spec)

        # 3. Show the job as Downloading, and give it an empty workspace.
        self._begin(gpus)
        report = ProgressThrottle(self._show_progress)

        # 4. Stage the inputs. A missing object then doesn't have to wait for a long build.
        with stop.within(preparation_limit(job)):
            staged = self._stage_inputs(listings, report)

        # 5. Take over the cache of a matching warm pool.
        pool = dependencies.warm_pools.claim(job)

        # 6. Have the back end run `NodePreparer.prepare` on each machine that has hosts.
        context = AttemptContext(
            job, config, self._workspace, gpus, staged, pool, report, stop.cancelled
        )
        with stop.within(runtime_limit(job)):
            prepared = reservation.prepare(context)

        # 7. Record where the attempt runs, and start its supervisor.
        self._record(prepared)
        return prepared.start()

    def _run_preflight(self, listings: Listings) -> None:
        job = self._job
        checked_before = len(job.state.transitions) > 1 or job.state.preflight_warnings
        if checked_before or not preflight.is_wanted(job.spec):
            return
        examine = partial(preflight.examine, listings, self._config, self._dependencies.runtimes)
        try:
            report = unless_cancelled(examine, self._stop.cancelled)
        except BuildCancelled:
            raise
        except Exception:  # a fault of ours must not stop a job that would work
            logger.exception("Can't check %s", job.spec.name)
            everything = "everything: it met an error, which is in the server's log"
            report = PreflightReport([], [everything])
        if report.errors:
            raise StartAborted(Outcome(EndReason.BAD_INPUT, preflight_errors=report.findings))
        if report.findings or report.skipped:
            for finding in report.findings:
                self._writer.log_notice("\n".join(describe(finding)))
            for skipped in report.skipped:
                self._writer.log_notice(f"Pre-flight skipped {skipped}.")
            with self._writer.commit() as state:
                state.preflight_warnings = report.findings

    def _begin(self, gpus: list[Gpu]) -> None:
        with self._writer.commit() as state:
            state.attempt.gpus = gpus
            state.started = state.started or time.time()
            state_machine.advance(state, SecondaryStatus.STARTING, state_machine.PREPARING)
            state_machine.advance(state, SecondaryStatus.DOWNLOADING)
        remove_tree(self._workspace.path)
        self._workspace.path.mkdir(parents=True)

    def _stage_inputs(self, listings: Listings, report: ProgressThrottle) -> Staged:
        downloading = partial(report, doing=state_machine.MESSAGES[SecondaryStatus.DOWNLOADING])
        staging = Staging(listings, self._workspace, self._stop.cancelled, downloading)
        return unless_cancelled(partial(staging.stage, self._config), self._stop.cancelled)

    def _record(self, prepared: PreparedAttempt) -> None:
        for text in prepared.notices:
            self._advise(text)
        with self._writer.commit() as state:
            state.attempt.runtime_prefix = prepared.runtime_prefix
            state.attempt.nodes = dict(prepared.nodes)

    def _advise(self, text: str) -> None:
        """Logs a notice, with its settings named as the job's client names them."""
        self._writer.log_notice(reword(text, client_of(self._job.spec)))

    def _show_progress(self, message: str) -> None:
        with self._writer.commit() as state:
            state_machine.advance(state, SecondaryStatus.DOWNLOADING, message)

    def _outcome_of(self, error: Exception) -> Outcome:
        """Returns the outcome of an attempt whose preparation raised this error."""
        if isinstance(error, BuildCancelled):
            return self._cancellation()
        if isinstance(error, ExceedsCapacity):
            return Outcome(EndReason.TOO_LARGE, error.problem)
        if isinstance(error, UserError):
            return Outcome(EndReason.BAD_INPUT, error.problem)
        if is_disk_full(error):
            return Outcome(EndReason.INTERNAL_ERROR, DISK_FULL)
        logger.exception("Can't start %s", self._job.spec.name)
        problem = Problem(Cause.SERVICE_ERROR, f"{type(error).__name__}: {error}")
        return Outcome(EndReason.INTERNAL_ERROR, problem)

    def _cancellation(self) -> Outcome:
        if self._stop.reason is StopReason.MAX_RUN:
            self._advise(
                "Stopping: max_run ran out while the inputs were being prepared. Raise max_run."
            )
            return Outcome(EndReason.MAX_RUN)
        if self._stop.reason is StopReason.MAX_WAIT:
            self._advise(
                "Stopping: max_wait ran out while the inputs and the runtime were being prepared. "
                "Raise max_wait."
            )
            return Outcome(EndReason.MAX_WAIT)
        return Outcome(EndReason.STOPPED)


@dataclass(frozen=True)
class NodePreparer:
    """Runs the steps of preparation that belong on the machine that has the hosts."""

    home: Home
    executor: LocalExecutor
    runtimes: Runtimes
    address: Address

    def prepare(
        self,
        context: AttemptContext,
        allocations: Mapping[str, HostAllocation],
        node_interface: str | None = None,
    ) -> tuple[Plan, list[str]]:
        """Returns the plan for these hosts, and the notices for the job's log.

        Each step is safe to do again. It raises BuildCancelled if the job is stopped.
        """
        spec, config = context.job.spec, context.config
        if several_containers(spec):
            prepare_one = partial(
                self.prepare, allocations=allocations, node_interface=node_interface
            )
            return prepare_containers(context, prepare_one)
        report, cancelled = context.report, context.cancelled

        # 6a. Find out what the sandbox can do here.
        capabilities, limitation = self.executor.sandbox_capabilities(
            config.sandbox, report, cancelled
        )
        if limitation and not capabilities.bubblewrap:
            refuse_if_sandbox_needed(spec, config, limitation)

        # 6b. Build or fetch the runtime, and whatever else the job's launcher needs.
        uses_gpu = bool(context.gpus)
        keys = context.job.keys
        ecr = OwnRegistry(self.address.url, keys.access_key, derived_secret(keys, REGISTRY_SECRET))
        runtime = provide_runtime(
            self.runtimes, spec.image, config, uses_gpu, report, cancelled, ecr
        )
        compile_injected_code(runtime)
        launcher = launcher_needs(spec, runtime, context.staged, self.home.tools, report, cancelled)
        if cancelled.is_set():
            raise BuildCancelled

        # 6c. Gather the remaining facts, and plan.
        own_network = capabilities.bubblewrap is not None and not node_interface
        facts = PlanFacts(
            job=context.job,
            config=config,
            home=self.home,
            address=self.address,
            machine=self.executor.machine(),
            allocations=allocations,
            gpus=context.gpus,
            staged=context.staged,
            pool=context.pool,
            runtime=runtime,
            launcher=launcher,
            sandbox_capabilities=capabilities,
            sandbox_limitation=limitation,
            node_interface=node_interface,
            surroundings=read_surroundings(spec, config, self.home, allocations, own_network),
        )
        planned = make_plan(facts)

        # 6d. Make the caches that the plan mounts.
        for folder in planned.folders:
            folder.mkdir(parents=True, exist_ok=True)
        for cache in planned.caches:
            os.utime(cache)  # `gc` goes by when it was last used
        return for_many_models(planned.plan, self.address), notices_for(facts)


def start_upload_again(backend: Backend, workspace: Workspace, stop: StopSignal) -> AttemptHandle:
    """Starts a supervisor that only packs what the hosts left, for `retry-upload`.

    If it can't, it raises StartAborted with an upload fault, so that the model is still kept.
    """
    try:
        return backend.retry_upload(workspace, stop.cancelled)
    except BuildCancelled:
        raise StartAborted(Fault.cut_short(StopReason.REQUESTED)) from None
    except Exception as error:
        raise StartAborted(Fault(Stage.UPLOAD, str(error))) from None
