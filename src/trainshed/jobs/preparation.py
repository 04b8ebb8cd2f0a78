"""Fetches what an attempt needs, in order, and returns its plan. Safe to do again."""

import threading
import time
from functools import partial

from trainshed.config import Config
from trainshed.jobs import lifecycle, resources
from trainshed.jobs.admission import refuse_if_sandbox_needed
from trainshed.jobs.images import provide_runtime
from trainshed.jobs.journal import Journal
from trainshed.jobs.launchers import launcher_needs
from trainshed.jobs.listings import Listings
from trainshed.jobs.planning import CPU_FALLBACK_NOTICE, Planner, network_notices
from trainshed.jobs.services import Services
from trainshed.jobs.staging import Staging
from trainshed.model.job import Job, Phase
from trainshed.model.plan import Gpu, Plan
from trainshed.model.workspace import Workspace
from trainshed.store.files import remove_tree


class Preparation:
    def __init__(
        self, services: Services, job: Job, journal: Journal, cancelled: threading.Event
    ) -> None:
        self._services = services
        self._job = job
        self._journal = journal
        self._cancelled = cancelled
        self._began = self._next_report = time.monotonic()

    def run(
        self, config: Config, gpus: list[Gpu], workspace: Workspace, listings: Listings
    ) -> Plan:
        services, spec, cancelled = self._services, self._job.spec, self._cancelled
        home, machine = services.store.home, services.backend.machine()
        shares = resources.shares(spec, config, machine)
        confinement, shortfall = services.backend.confinement(
            config.sandbox, self._report, cancelled
        )
        if shortfall and not confinement.bubblewrap:
            refuse_if_sandbox_needed(spec, config, shortfall)
        remove_tree(workspace.path)
        workspace.path.mkdir(parents=True)
        staging = Staging(
            listings,
            workspace,
            cancelled,
            partial(self._report, doing=lifecycle.MESSAGES[Phase.DOWNLOADING]),
        )
        # Before the runtime, so that a missing object doesn't wait for a long build.
        staging.stage(config, shares)
        runtime = provide_runtime(
            services.runtimes, spec.image, config, bool(gpus), self._report, cancelled
        )
        planner = Planner(
            job=self._job,
            home=home,
            address=services.address,
            config=config,
            machine=machine,
            shares=shares,
            gpus=gpus,
            runtime=runtime,
            confinement=confinement,
            launcher=launcher_needs(spec, runtime, staging, home.tools, self._report, cancelled),
            staging=staging,
            pool=services.pools.claim(self._job),
        )
        plan = planner.plan()
        if self._job.state.attempt.number == 1:
            self._tell_differences(planner, [str(shortfall)] if shortfall else [])
        with self._journal.commit() as state:
            state.attempt.runtime_prefix = runtime.prefix
        return plan

    def _tell_differences(self, planner: Planner, shortfalls: list[str]) -> None:
        spec = self._job.spec
        notices = [*shortfalls]
        for host, share in planner.shares.items():
            notices += resources.differences(share, planner.machine)
            notices += [CPU_FALLBACK_NOTICE] if planner.falls_back_to_cpu(host) else []
        notices += [*planner.runtime.notices, *planner.launcher.notices, *spec.notices]
        notices += network_notices(spec, planner.config)
        if spec.output_key and planner.pool:
            notices.append("output_kms_key doesn't cover the warm pool's cache, which stays plain.")
        for text in dict.fromkeys(notices):
            self._journal.tell(text)

    def _report(self, progress: str, doing: str = lifecycle.DOWNLOADING_IMAGE) -> None:
        # The SDKs print a line for each new message, so a long build speaks ever less often.
        now = time.monotonic()
        if now >= self._next_report:
            self._next_report = now + min(2 + (now - self._began) / 5, 20)
            with self._journal.commit() as state:
                lifecycle.advance(state, Phase.DOWNLOADING, f"{doing}: {progress}")
