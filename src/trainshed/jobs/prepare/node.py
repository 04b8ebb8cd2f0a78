"""Gets one machine ready for its hosts of an attempt, and makes their plan. Safe to do again."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from trainshed.backends.base import AttemptContext
from trainshed.core.plan import Plan
from trainshed.executor.local import LocalExecutor
from trainshed.jobs import state_machine
from trainshed.jobs.admission import refuse_if_sandbox_needed
from trainshed.jobs.prepare.allocation import HostAllocation
from trainshed.jobs.prepare.facts import PlanFacts, read_surroundings
from trainshed.jobs.prepare.launchers import launcher_needs
from trainshed.jobs.prepare.notices import notices_for
from trainshed.jobs.prepare.plan import make_plan
from trainshed.jobs.prepare.runtime import provide_runtime
from trainshed.runtimes.errors import BuildCancelled
from trainshed.runtimes.provider import Runtimes
from trainshed.store.layout import Home
from trainshed.store.server_files import Address


class ProgressThrottle:
    """Shows long work's progress ever less often, as the SDKs print a line for each message."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._began = self._next = time.monotonic()

    def __call__(self, progress: str, doing: str = state_machine.DOWNLOADING_IMAGE) -> None:
        now = time.monotonic()
        if now >= self._next:
            self._next = now + min(2 + (now - self._began) / 5, 20)
            self._show(f"{doing}: {progress}")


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
        report, cancelled = context.report, context.cancelled

        # Find out what the sandbox can do here.
        capabilities, limitation = self.executor.sandbox_capabilities(
            config.sandbox, report, cancelled
        )
        if limitation and not capabilities.bubblewrap:
            refuse_if_sandbox_needed(spec, config, limitation)

        # Build or fetch the runtime, and whatever else the job's launcher needs.
        uses_gpu = bool(context.gpus)
        runtime = provide_runtime(self.runtimes, spec.image, config, uses_gpu, report, cancelled)
        launcher = launcher_needs(spec, runtime, context.staged, self.home.tools, report, cancelled)
        if cancelled.is_set():
            raise BuildCancelled

        # Gather the remaining facts, and plan.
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

        # Make the caches that the plan mounts.
        for folder in planned.folders:
            folder.mkdir(parents=True, exist_ok=True)
        for cache in planned.caches:
            os.utime(cache)  # `gc` goes by when it was last used
        return planned.plan, notices_for(facts)
