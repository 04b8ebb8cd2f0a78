"""Runs the steps of one attempt in order. Those that few jobs need are imported late, for speed."""

import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING

from trainshed.core.containers import container_of, instance_of, planned_containers
from trainshed.core.errors import Problem, UserError
from trainshed.core.events import Fault, HostExited, Stage, StopReason, TrainingBegan
from trainshed.core.findings import Cause
from trainshed.core.plan import HostPlan, PipeInput, Plan
from trainshed.core.workspace import HostFolder, Workspace
from trainshed.supervisor.event_log import EventLog
from trainshed.supervisor.host import RunningHost
from trainshed.supervisor.host_group import HostGroup, SupervisorStopped
from trainshed.supervisor.host_setup import RUNTIME_OVERLAY, HostCommand, HostSetup
from trainshed.supervisor.monitor.disk_usage import largest_folders
from trainshed.supervisor.monitor.limits import ResourceMonitor
from trainshed.supervisor.monitor.usage import disk_free, require_process_lists
from trainshed.supervisor.network.bridge import Network, NodeNetwork
from trainshed.supervisor.sandbox.namespaces import become_root_of_new_user_namespace
from trainshed.util.full_disk import is_disk_full
from trainshed.util.units import MIB

if TYPE_CHECKING:
    from trainshed.supervisor.data.synced_folders import SyncedFolders
    from trainshed.supervisor.sandbox.requirements import RequirementsLayer
    from trainshed.supervisor.serving.model_server_monitor import ModelServerMonitor

RESERVED_BYTES = 4 * MIB


class AttemptSupervisor:
    """Sets up an attempt's hosts, runs them and packs their results, recording events."""

    def __init__(
        self,
        plan: Plan,
        workspace: Workspace,
        event_log: EventLog,
        control_fd: int,
        ml_lock_fd: int | None = None,
    ) -> None:
        if plan.sandbox_capabilities.bubblewrap:
            become_root_of_new_user_namespace()
        if plan.parent_pipe_fd is not None:
            threading.Thread(target=_die_with, args=(plan.parent_pipe_fd,), daemon=True).start()
        self._plan = plan
        self._workspace = workspace
        self._event_log = event_log
        self._ml_lock_fd = ml_lock_fd
        self._files_are_on_disk = True
        self._host_group = HostGroup(plan, event_log, control_fd)
        self._network: Network | NodeNetwork | None = None
        self._proxy: dict[str, str] = {}
        self._synced_folders: SyncedFolders | None = None
        self._server_monitors: dict[str, ModelServerMonitor] = {}  # by host name

    def run(self) -> None:
        with _disk_space_reserved(self._workspace.reserve):
            self._train_and_pack()

    def _train_and_pack(self) -> None:
        stage = Stage.UPLOAD if self._plan.upload_only else Stage.SETUP
        try:
            self._workspace.outbox.mkdir(exist_ok=True)
            if self._plan.upload_only and self._plan.synced_folders:
                from trainshed.supervisor.data.outbox import Outbox

                Outbox(self._workspace, self._event_log, reserve_bytes=0).repeat_failed_hand_overs()
            with self._ml_folder_occupied():
                ran = self._plan.upload_only or self._train()
            stage = Stage.UPLOAD
            packs = (
                self._plan.packs and self._plan.parent_pipe_fd is None and self._files_are_on_disk
            )
            if ran and packs and self._host_group.stop_reason is not StopReason.INTERRUPTED:
                from trainshed.supervisor.artifacts import Artifacts

                Artifacts(
                    self._plan, self._workspace, self._event_log, self._host_group.check_packing
                ).deliver()
        except SupervisorStopped as stop:
            if stage is Stage.UPLOAD:
                self._event_log.record(Fault.cut_short(stop.reason))
        except UserError as error:
            self._event_log.record(Fault.of(stage, error.problem))
        except Exception as error:
            if self._is_full_disk(error, stage):
                summary = "the disk that holds trainshed's data is full"
                self._event_log.record(Fault(stage, summary, cause=Cause.DISK_FULL, only_here=True))
                return
            self._event_log.record(Fault(stage, f"{type(error).__name__}: {error}"))
            with suppress(OSError):
                traceback.print_exc()

    @contextmanager
    def _ml_folder_occupied(self) -> Iterator[None]:
        """Keeps the machine's own /opt/ml for the host, if the server has handed it over."""
        if self._ml_lock_fd is None:
            yield
            return
        from trainshed.supervisor.ml_folder.occupancy import Occupancy

        occupancy = Occupancy(self._ml_lock_fd)
        try:
            occupancy.enter()
            yield
        finally:
            try:
                if note := occupancy.leave():
                    self._event_log.tell(self._plan.hosts[0].name, note)
            except OSError as error:
                # This fault keeps the host's disk, and the server tries the move again.
                summary = f"the job's files couldn't be moved out of /opt/ml: {error}"
                cause = Cause.DISK_FULL if is_disk_full(error) else Cause.SERVICE_ERROR
                self._event_log.record(Fault(Stage.UPLOAD, summary, cause=cause))
                self._files_are_on_disk = False

    def _is_full_disk(self, error: Exception, stage: Stage) -> bool:
        if not is_disk_full(error):
            return False
        # A limit on namespaces gives the same error.
        return stage is Stage.UPLOAD or disk_free(self._workspace.path) < MIB

    def _train(self) -> bool:
        """Sets up and runs the hosts, and returns whether the user's program was started."""
        require_process_lists()
        self._connect()
        planned = planned_containers(self._plan)
        setups = [self._set_up_with_inputs(plan, host) for plan, host in planned]
        if isinstance(self._network, Network):
            self._network.await_gateway()  # which has been starting meanwhile
        self._event_log.record(TrainingBegan())
        layer = self._requirements_layer(setups[0].folder.code)
        if layer and not self._provide_requirements(layer):
            return False
        hosts = [
            self._host(plan, setup.folder, setup.finish(self._proxy, layer and layer.folder))
            for (_, plan), setup in zip(planned, setups, strict=True)
        ]
        for host, other in permutations(hosts if self._plan.containers else [], 2):
            if instance_of(host.plan.name) == instance_of(other.plan.name):
                host.neighbours.append(other)
        if self._plan.serving and not self._plan.debug_shell:
            from trainshed.supervisor.serving.model_server_monitor import monitor_instances

            self._server_monitors = monitor_instances(
                hosts, self._plan, self._workspace, self._event_log
            )
        if self._plan.synced_folders and not self._plan.debug_shell:
            from trainshed.supervisor.data.synced_folders import SyncedFolders

            self._synced_folders = SyncedFolders(
                self._plan, hosts, self._workspace, self._event_log
            )
        self._host_group.run(hosts, self._run_host)
        return True

    def _connect(self) -> None:
        """Builds the hosts' network, and the ways out of it that the plan allows."""
        bubblewrap = self._plan.sandbox_capabilities.bubblewrap
        multi_node_network = self._plan.multi_node_network
        if not bubblewrap:
            return
        if multi_node_network and not multi_node_network.tunnel:
            self._network = NodeNetwork(multi_node_network.peers)
            return
        self._network = Network([host.name for host in self._plan.hosts], multi_node_network)
        if multi_node_network and multi_node_network.tunnel:
            self._network.add_tunnel(multi_node_network.tunnel)
        for forward in self._plan.forwards:
            self._network.add_forward(forward)
        if self._plan.internet and self._plan.sandbox_capabilities.slirp:
            self._network.add_gateway(self._plan.sandbox_capabilities.slirp)
        elif self._plan.internet:
            self._proxy = self._network.add_proxy()

    def _set_up_with_inputs(self, plan: Plan, host: HostPlan) -> HostSetup:
        try:
            setup = self._set_up(plan, host, self._workspace.host(host.name))
            setup.add_inputs(self._workspace)
        except UserError as error:
            if container := container_of(host.name):
                raise UserError.of(error.problem.within(f"Container {container}")) from None
            raise
        return setup

    def _set_up(self, plan: Plan, host: HostPlan, folder: HostFolder) -> HostSetup:
        setup = HostSetup(plan, host, folder, self._network, self._host_group.check_setup)
        if plan.code_archive:
            from trainshed.supervisor.data.unpacking import unpack_code

            unpack_code(
                Path(plan.code_archive),
                folder.code,
                host.disk_bytes,
                self._host_group.check_setup,
            )
        return setup

    def _requirements_layer(self, code: Path) -> "RequirementsLayer | None":
        if not (self._plan.runs_sdk_drivers or (code / "requirements.txt").exists()):
            return None
        from trainshed.supervisor.sandbox.requirements import requirements_layer

        return requirements_layer(self._plan, code)

    def _provide_requirements(self, layer: "RequirementsLayer") -> bool:
        """Installs the requirements as a layer, unless it is cached.

        Returns whether the job can go on.
        """
        from trainshed.supervisor.sandbox.requirements import keep_layer

        first = self._plan.hosts[0]
        with suppress(FileNotFoundError):
            os.utime(layer.folder)  # `gc` goes by when it was last used
            self._event_log.tell(
                first.name, f"{layer.file}: reusing what an earlier job installed."
            )
            return True
        setup = self._set_up(self._plan, first, self._workspace.host("requirements"))
        if self._plan.runs_sdk_drivers:
            setup.add_channels(("code", "sm_drivers"))
        command = setup.finish(self._proxy, None, requirements_only=True)
        installer = self._host(first, setup.folder, command)
        (exit_,) = self._host_group.run(
            [installer], lambda host: self._run_monitored(host, input_bytes=0)
        )
        installer.release_mounts()
        if not exit_.succeeded or exit_.stopped_for:
            self._event_log.record(exit_)
            return False
        keep_layer(setup.folder.overlays / RUNTIME_OVERLAY / "upper", layer.folder)
        return not self._host_group.stop_reason

    def _host(self, plan: HostPlan, folder: HostFolder, command: HostCommand) -> RunningHost:
        namespace = self._network.namespaces.get(instance_of(plan.name)) if self._network else None
        is_alone = len(self._plan.hosts) == 1 and self._plan.multi_node_network is None
        return RunningHost(
            plan, folder, command, namespace, self._event_log, self._ml_lock_fd, is_alone
        )

    def _run_host(self, host: RunningHost) -> HostExited:
        """Runs one host with its pipes and monitors, and records its exit."""
        self._start_pipes(host)
        # Without overlays the inputs are copies on the host's disk, and are counted there.
        exit_ = self._run_monitored(
            host, host.plan.input_bytes if self._plan.sandbox_capabilities.overlays else 0
        )
        if server_monitor := self._server_monitors.get(host.plan.name):
            server_monitor.conclude(exit_)
        if self._synced_folders:
            # First, so that a job never counts as trained while its last checkpoint is unannounced.
            self._synced_folders.host_ended(exit_)
        self._event_log.record(exit_)
        return exit_

    def _run_monitored(self, host: RunningHost, input_bytes: int) -> HostExited:
        monitor = ResourceMonitor(host, self._plan, self._event_log, input_bytes)
        exit_ = host.run()
        late_limit_exceeded = monitor.finish()
        exit_.limit_exceeded = exit_.limit_exceeded or late_limit_exceeded
        exit_.peak_disk = monitor.peak_disk
        exit_.model_checkpoints = monitor.model_checkpoints
        if exit_.limit_exceeded and exit_.limit_exceeded.reason in (
            StopReason.VOLUME_FULL,
            StopReason.MACHINE_DISK,
        ):
            exit_.largest_folders = largest_folders(host.folder)
        return exit_

    def _start_pipes(self, host: RunningHost) -> None:
        def refuse(message: str) -> None:
            self._event_log.record(Fault.of(Stage.SETUP, Problem(Cause.BAD_DATA, message)))
            self._host_group.stop(StopReason.PEER_FAILED)

        for channel in host.plan.inputs:
            if isinstance(channel, PipeInput):
                from trainshed.supervisor.data.pipe_mode import PipeFeeder

                PipeFeeder(channel, host.folder.data, refuse)


@contextmanager
def _disk_space_reserved(path: Path) -> Iterator[None]:
    """Holds some disk space, to be freed if recording the attempt's end needs it."""
    with suppress(OSError), path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, RESERVED_BYTES)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _die_with(parent_pipe_fd: int) -> None:
    """Exits this process as soon as the other end of the pipe closes."""
    os.read(parent_pipe_fd, 1)
    os._exit(1)
