"""The cluster as a place to run hosts."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import DecodeError, json

from trainshed.backends.base import (
    AttemptContext,
    AttemptHandle,
    Capacity,
    HostAccess,
    PreparedAttempt,
    Reservation,
)
from trainshed.backends.cluster.agent_session import AgentSession, HostPlacement, NodeAssignment
from trainshed.backends.cluster.attempt import ClusterAttempt, ClusterAttemptState
from trainshed.backends.cluster.host_calls import RemoteHosts
from trainshed.backends.cluster.messages import AgentBootstrap, NetworkMode
from trainshed.backends.cluster.node_tasks import task_for
from trainshed.backends.cluster.nodes import NodeRegistry
from trainshed.backends.ray.driver_client import RayUnreachable
from trainshed.backends.ray.placement_groups import Reservations, needs_tunnel
from trainshed.config import Config
from trainshed.core.job import Job
from trainshed.core.workspace import Workspace
from trainshed.executor.base import SandboxLimitation
from trainshed.executor.inspection import LocalHosts
from trainshed.executor.local import LocalAttemptHandle, LocalExecutor
from trainshed.jobs.errors import BadRequest
from trainshed.store.jobs import NoSuchJob
from trainshed.store.store import Store
from trainshed.util.files import write_atomically

LOOK_SECONDS, SWEEP_SECONDS = 1, 60
_NOTICES = {
    NetworkMode.DIRECT: (
        "The hosts are on their nodes' own network, and can reach what the nodes can."
    ),
    NetworkMode.TUNNEL: (
        "The hosts talk through WireGuard and not the nodes' faster network, because {}."
    ),
}


class ClusterBackend:
    capacity = Capacity(gpus=(), default_max_jobs=math.inf)

    def __init__(
        self,
        store: Store,
        executor: LocalExecutor,
        registry: NodeRegistry,
        name: str,
        certificate: str | None,
    ) -> None:
        self.registry = registry
        self.cluster_attempts: dict[int, ClusterAttempt] = {}
        self._store = store
        self._executor = executor
        self._certificate = certificate
        self._reservations = Reservations(registry, name)
        self._placed: dict[
            int, tuple[list[HostPlacement], dict[str, list[str]], NetworkMode, str | None]
        ] = {}
        self._direct: dict[int, set[str]] = {}  # the networks that each job has its ports on
        self._sessions: dict[str, tuple[ClusterAttempt, AgentSession]] = {}  # by token
        # Of ended jobs, whose files are still arriving.
        self._delivering: dict[int, ClusterAttempt] = {}
        self._lock = threading.Lock()
        self._resume_deliveries()

    def watch(self) -> None:
        """Call it once the jobs of an earlier server have been found."""
        threading.Thread(target=self._watch, daemon=True).start()

    def session_of(self, token: str) -> tuple[ClusterAttempt, AgentSession] | None:
        found = self._sessions.get(token)
        if found is None or found[1].lost:
            self.registry.unquarantine(token.partition("-")[0])  # it can reach us again
            return None
        found[1].heard = time.monotonic()
        return found

    def sandbox_error(self, config: Config) -> SandboxLimitation | None:
        if config.sandbox.mode == "off":
            return self._executor.sandbox_error(config.sandbox)
        return None

    def reserve(self, job: Job, config: Config, waiting: Callable[[str], None]) -> Reservation:
        placements, gpus = self._reservations.reserve(job, config, waiting)
        while not (choice := self._choose_network_mode(job, config, placements)):
            waiting("another job has the network of one of its nodes, and there is no wireguard-go")
            time.sleep(LOOK_SECONDS)
        self._placed[job.id] = placements, gpus, *choice
        return self

    def prepare(self, context: AttemptContext) -> PreparedAttempt:
        job, workspace = context.job, context.workspace
        placements, gpus, network_mode, why = self._placed.pop(job.id)
        assignments = []
        for number, network in enumerate(dict.fromkeys(map(_network, placements))):
            together = [placement for placement in placements if _network(placement) == network]
            node = together[0].node
            url = self.registry.url_for(node) or ""
            bootstrap = AgentBootstrap(
                name=self._reservations.name_of(job),
                url=url,
                token=f"{node.id}-{secrets.token_hex(24)}",
                certificate=self._certificate if url.startswith("https:") else None,
                gpus=[gpu for placement in together for gpu in gpus[placement.host]],
            )
            assignments.append(NodeAssignment(together, bootstrap))
            task = task_for(
                context,
                {placement.host: placement.resources.cpus for placement in together},
                node.address,
                network_mode,
            )
            write_atomically(workspace.nodes / str(number) / "order.json", json.encode(task))
        workspace.outbox.mkdir()
        nodes = {placement.host: placement.node.address for placement in placements}
        notices = [f"Placed {', '.join(f'{host} on {node}' for host, node in nodes.items())}."]
        if network_mode in _NOTICES:
            notices.append(_NOTICES[network_mode].format(why))
        attempt_state = ClusterAttemptState(
            assignments, network_mode, context.config.cluster.node_timeout_seconds
        )
        start = partial(self._start, job, workspace, attempt_state)
        return PreparedAttempt(start, notices, nodes=nodes)

    def _start(
        self, job: Job, workspace: Workspace, attempt_state: ClusterAttemptState
    ) -> ClusterAttempt:
        write_atomically(workspace.cluster_attempt, json.encode(attempt_state))
        return self._take_up(job, workspace, attempt_state)

    def recover(self, job: Job, workspace: Workspace) -> ClusterAttempt | LocalAttemptHandle | None:
        if job.state.attempt.upload_only or not workspace.cluster_attempt.exists():
            return self._executor.find(workspace)  # a server without --ray may have started it
        self._reservations.keep(job)
        return self._take_up(
            job,
            workspace,
            json.decode(workspace.cluster_attempt.read_bytes(), type=ClusterAttemptState),
        )

    def hosts(self, workspace: Workspace) -> HostAccess:
        for cluster_attempt in list(self.cluster_attempts.values()):
            if cluster_attempt.workspace.path == workspace.path:
                return RemoteHosts(cluster_attempt.call_agents)
        return LocalHosts(workspace)

    def release(self, job: Job, workspace: Workspace) -> None:
        if cluster_attempt := self.cluster_attempts.pop(job.id, None):
            if cluster_attempt.attempt_state.delivering:
                self._delivering[job.id] = cluster_attempt
            else:
                self._dismiss(cluster_attempt)
        self._placed.pop(job.id, None)
        self._direct.pop(job.id, None)
        self._reservations.release(job)

    def retry_upload(self, workspace: Workspace, cancelled: threading.Event) -> AttemptHandle:
        for cluster_attempt in list(self._delivering.values()):
            if cluster_attempt.workspace.path == workspace.path:
                cluster_attempt.await_delivery(cancelled)
        return self._executor.start_packing(workspace)

    def _dismiss(self, cluster_attempt: ClusterAttempt) -> None:
        """Tells the nodes that the attempt is over, upon which they delete their part of it."""
        cluster_attempt.end()
        for session in cluster_attempt.sessions:
            del self._sessions[session.assignment.bootstrap.token]
            if session.lost and not any(
                placement.node.id in cluster_attempt.dead_nodes
                for placement in session.assignment.placements
            ):
                self.registry.quarantine(session.assignment.node)

    def _resume_deliveries(self) -> None:
        """Takes up the ended jobs whose nodes were still sending files to an earlier server."""
        for file in self._store.home.work.glob("[0-9]*/*/lease.json"):
            with suppress(NoSuchJob, DecodeError):
                job = self._store.jobs.by_id(int(file.parent.parent.name))
                attempt_state = json.decode(file.read_bytes(), type=ClusterAttemptState)
                if attempt_state.delivering and (
                    job.state.status.ended or job.state.attempt.upload_only
                ):
                    cluster_attempt = self._take_up(job, Workspace(file.parent), attempt_state)
                    cluster_attempt.close()
                    self.release(job, cluster_attempt.workspace)

    def _end_deliveries(self) -> None:
        """Lets go of the nodes that have sent everything, or whose job has been deleted."""
        for job_id, cluster_attempt in list(self._delivering.items()):
            if (
                cluster_attempt.is_delivered()
                or not cluster_attempt.workspace.cluster_attempt.exists()
            ):
                self._dismiss(self._delivering.pop(job_id))

    def _choose_network_mode(
        self, job: Job, config: Config, placements: Sequence[HostPlacement]
    ) -> tuple[NetworkMode, str | None] | None:
        """With why it must be a tunnel. None if the job has to wait."""
        networks = set(map(_network, placements))
        if len(networks) == 1 or job.spec.serving:  # such hosts never talk to each other
            return NetworkMode.BRIDGE, None
        with self._lock:
            lasting = (setting := needs_tunnel(job.spec, config)) and f"of {setting}"
            lasting = lasting or (
                "some of them share a node" if len(networks) < len(placements) else None
            )
            taken = any(networks & others for others in list(self._direct.values()))
            if not (lasting or taken):
                self._direct[job.id] = networks
                return NetworkMode.DIRECT, None
        all_capabilities = (
            placement.node.capabilities for placement in placements if placement.node.capabilities
        )
        problem = next(
            (
                capabilities.tunnel_error
                for capabilities in all_capabilities
                if capabilities.tunnel_error
            ),
            None,
        )
        if problem and lasting:
            raise BadRequest(
                f"The hosts need a tunnel because {lasting}, and there can be none: {problem}."
            )
        return None if problem else (NetworkMode.TUNNEL, lasting or "another job has that")

    def _take_up(
        self, job: Job, workspace: Workspace, attempt_state: ClusterAttemptState
    ) -> ClusterAttempt:
        cluster_attempt = self.cluster_attempts[job.id] = ClusterAttempt(
            job, workspace, attempt_state, self._store, self._executor, self._launch
        )
        self._sessions |= {
            session.assignment.bootstrap.token: (cluster_attempt, session)
            for session in cluster_attempt.sessions
        }
        if attempt_state.network_mode is NetworkMode.DIRECT:
            self._direct[job.id] = {
                _network(assignment.placements[0]) for assignment in attempt_state.assignments
            }
        return cluster_attempt

    def _launch(self, assignments: Sequence[NodeAssignment]) -> None:
        if assignments:
            tickets = {each.node.id: json.encode(each.bootstrap).decode() for each in assignments}
            self.registry.ray.call("launch", tickets=tickets)

    def _watch(self) -> None:
        swept_at = -math.inf
        while True:
            self._end_deliveries()
            with suppress(RayUnreachable):  # then only silence shows that a node is lost
                if (
                    time.monotonic() - swept_at > SWEEP_SECONDS
                    or swept_at < self.registry.ray.connected_at
                ):
                    self._reservations.sweep()
                    self.registry.snapshot()
                    swept_at = time.monotonic()
                if self.cluster_attempts:
                    dead = {node.id for node in self.registry.snapshot().nodes if not node.alive}
                    for cluster_attempt in list(self.cluster_attempts.values()):
                        cluster_attempt.dead_nodes = dead
            time.sleep(LOOK_SECONDS)


def _network(placement: HostPlacement) -> str:
    return placement.node.capabilities.network if placement.node.capabilities else placement.node.id
