"""Runs supervisors as detached processes on this machine.

Two FIFOs take the place of a process id, which a reboot would give to something else. A supervisor
holds both open for as long as it lives.
"""

import os
import select
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import json, structs

from trainshed.config import SandboxConfig
from trainshed.core.events import StopReason
from trainshed.core.plan import PLAN_VERSION, Plan, SandboxCapabilities
from trainshed.core.workspace import Workspace
from trainshed.executor.base import Machine, SandboxLimitation
from trainshed.executor.machine import this_machine
from trainshed.executor.ml_folder import collect_files
from trainshed.executor.prefork import ForkedSupervisor, SupervisorForks, spawn_supervisor
from trainshed.executor.sandbox_probe import SandboxProbe
from trainshed.store.layout import Home
from trainshed.supervisor.packing_cutoff import HURRY
from trainshed.util.pacing import GrowingInterval

PROMPT_SECONDS = 3  # for this long, a new attempt's events are read as soon as they come
GATHERING_SECONDS = (0.25, 1.0)  # after that, at first and at most


class LocalAttemptHandle:
    """Follows and signals one supervisor on this machine, through its two FIFOs."""

    node_event_logs: Sequence[Path] = ()

    def __init__(
        self, workspace: Workspace, process: subprocess.Popen[bytes] | ForkedSupervisor | None
    ) -> None:
        self._workspace = workspace
        self._process = process
        self._notify_fifo = os.open(workspace.notify_fifo, os.O_RDONLY | os.O_NONBLOCK)
        self._began = self._notified = time.monotonic()
        self._gathering = GrowingInterval(*GATHERING_SECONDS)

    def wait(self) -> bool:
        self._let_events_gather()
        alive = self._await_notification()
        self._notified = time.monotonic()
        if not alive:
            collect_files(self._workspace)
        return alive

    def _let_events_gather(self) -> None:
        """Waits a moment, since a commit for every line of a job would sync the disk too often."""
        if self._notified - self._began > PROMPT_SECONDS:
            gone = select.poll()
            gone.register(self._notify_fifo, select.POLLHUP)
            gone.poll(1000 * max(self._notified + self._gathering.seconds() - time.monotonic(), 0))

    def _await_notification(self) -> bool:
        ready = select.poll()
        ready.register(self._notify_fifo)
        while True:
            try:
                return bool(os.read(self._notify_fifo, 65536))
            except BlockingIOError:
                ready.poll()

    def is_alive(self) -> bool:
        with suppress(BlockingIOError):
            while os.read(self._notify_fifo, 65536):
                pass
            return False
        return True

    def stop(self, reason: StopReason) -> None:
        self._command(reason)

    def hurry(self) -> None:
        self._command(HURRY)

    def abandon(self) -> None:
        self.stop(StopReason.PEER_FAILED)
        self.hurry()
        while self.wait():
            pass

    def _command(self, command: str) -> None:
        with suppress(OSError):  # it has gone
            control = os.open(self._workspace.control, os.O_WRONLY | os.O_NONBLOCK)
            with open(control, "w") as commands:
                commands.write(f"{command}\n")

    def close(self) -> None:
        os.close(self._notify_fifo)
        if self._process:
            self._process.wait()


class LocalExecutor:
    """Starts and finds supervisors. With `prefork`, they are forks of one that has imported.

    With `may_fall_back`, jobs can run as plain processes if the machine refuses namespaces.
    """

    def __init__(self, home: Home, prefork: bool = False, may_fall_back: bool = False) -> None:
        self._work = home.work
        self._forks = SupervisorForks(home.work) if prefork else None
        self._probe = SandboxProbe(home, may_fall_back)
        self._probing = threading.Thread(target=self._probe.warm_up, daemon=True)
        self._probing.start()

    def warm_up(self) -> None:
        """Starts the fork server and finishes the probe, for this process's forks to share."""
        if self._forks:
            self._forks.start()
        self._probing.join()

    def machine(self) -> Machine:
        return this_machine()

    def sandbox_error(self, settings: SandboxConfig) -> SandboxLimitation | None:
        return self._probe.problem(settings)

    def sandbox_capabilities(
        self, settings: SandboxConfig, progress: Callable[[str], None], cancelled: threading.Event
    ) -> tuple[SandboxCapabilities, SandboxLimitation | None]:
        return self._probe.sandbox_capabilities(settings, progress, cancelled)

    def start(
        self, workspace: Workspace, plan: Plan, ml_lock_fd: int | None = None
    ) -> LocalAttemptHandle:
        """Writes the plan into the workspace, and starts a supervisor on it."""
        # A plan that was read back, to upload its results, may date from before an upgrade.
        workspace.plan.write_bytes(json.encode(structs.replace(plan, version=PLAN_VERSION)))
        fds = []
        try:
            for path in (workspace.notify_fifo, workspace.control):
                path.unlink(missing_ok=True)
                os.mkfifo(path, 0o600)
                fds.append(os.open(path, os.O_RDWR))
            fds.append(
                os.open(workspace.supervisor_log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
            )
            log_fd = fds[-1]
            sent = [*fds, *plan.passed_fds, *([] if ml_lock_fd is None else [ml_lock_fd])]
            forked = self._forks and self._forks.fork(workspace.path, sent)
            process = forked or spawn_supervisor(self._work, workspace.path, sent, log_fd)
            return LocalAttemptHandle(workspace, process)
        finally:
            for fd in fds:
                os.close(fd)

    def start_packing(
        self,
        workspace: Workspace,
        stopped_for: StopReason | None = None,
        limit: tuple[float, StopReason] | None = None,
    ) -> LocalAttemptHandle:
        """Starts a supervisor that runs no host, and packs what the hosts left in the workspace."""
        plan = json.decode(workspace.plan.read_bytes(), type=Plan)
        plan = structs.replace(plan, upload_only=True, stopped_for=stopped_for, packing_limit=limit)
        return self.start(workspace, plan)

    def find(self, workspace: Workspace) -> LocalAttemptHandle | None:
        """Finds the workspace's supervisor, alive or not. Returns None if none ever ran."""
        if not workspace.notify_fifo.exists():
            return None
        handle = LocalAttemptHandle(workspace, None)
        if handle.is_alive() or (
            workspace.event_log.exists() and workspace.event_log.stat().st_size
        ):
            return handle
        handle.close()
        return None
