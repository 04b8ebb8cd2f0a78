"""Gets one machine ready for its hosts of an attempt, and makes their plan. Safe to do again."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from trainshed.backends.base import AttemptContext
from trainshed.core.plan import Plan
from trainshed.executor.local import LocalExecutor
from trainshed.jobs import state_machine
from trainshed.jobs.admission import refuse_if_sandbox_needed
from trainshed.jobs.prepare import allocation
from trainshed.jobs.prepare.allocation import HostAllocation
from trainshed.jobs.prepare.launchers import launcher_needs
from trainshed.jobs.prepare.plan import (
    CPU_FALLBACK_NOTICE,
    Planner,
    network_notices,
    process_count_notices,
)
from trainshed.jobs.prepare.runtime import provide_runtime
from trainshed.runtimes.errors import BuildCancelled
from trainshed.runtimes.provider import Runtimes
from trainshed.store.layout import Home
from trainshed.store.server_files import Address


class ProgressThrottle:
    """The SDKs print a line for each new message, so long work speaks ever less often."""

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
        """With what the log must say of how the hosts differ from AWS's."""
        spec, config, watchers = (
            context.job.spec,
            context.config,
            (context.report, context.cancelled),
        )
        sandbox_capabilities, limitation = self.executor.sandbox_capabilities(
            config.sandbox, *watchers
        )
        if limitation and not sandbox_capabilities.bubblewrap:
            refuse_if_sandbox_needed(spec, config, limitation)
        runtime = provide_runtime(self.runtimes, spec.image, config, bool(context.gpus), *watchers)
        planner = Planner(
            job=context.job,
            home=self.home,
            address=self.address,
            config=config,
            machine=self.executor.machine(),
            allocations=allocations,
            gpus=context.gpus,
            runtime=runtime,
            sandbox_capabilities=sandbox_capabilities,
            launcher=launcher_needs(spec, runtime, context.staged, self.home.tools, *watchers),
            staged=context.staged,
            pool=context.pool,
            node_interface=node_interface,
        )
        if context.cancelled.is_set():
            raise BuildCancelled
        notices = [*([str(limitation)] if limitation else []), *_differences(planner)]
        return planner.plan(), list(
            dict.fromkeys(notices)
        ) if context.job.state.attempt.number == 1 else []


def _differences(planner: Planner) -> list[str]:
    spec, notices = planner.job.spec, list[str]()
    for host, allocated in planner.allocations.items():
        notices += allocation.differences(allocated, planner.machine)
        notices += [CPU_FALLBACK_NOTICE] if planner.falls_back_to_cpu(host) else []
        notices += process_count_notices(spec, allocated)
    notices += [*planner.runtime.notices, *planner.launcher.notices, *spec.notices]
    notices += network_notices(spec, planner.config)
    if spec.encrypt_inter_container_traffic and len(planner.allocations) == len(spec.hosts):
        notices.append(
            "Inter-container encryption is met: the hosts' traffic never leaves this machine."
        )
    if spec.output_kms_key and planner.pool:
        notices.append("output_kms_key doesn't cover the warm pool's cache, which stays plain.")
    return notices
