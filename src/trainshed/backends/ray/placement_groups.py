"""Finds room for jobs on the cluster, in the order that they came, so that no large one starves."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from trainshed.backends.cluster.agent_session import HostPlacement
from trainshed.backends.cluster.nodes import NodeRegistry
from trainshed.backends.cluster.placement import (
    ClusterSnapshot,
    Node,
    Resources,
    describe_need,
    fit,
    resources_of,
    too_large,
)
from trainshed.backends.ray.driver_client import RayUnreachable
from trainshed.config import Config
from trainshed.core.job import Job
from trainshed.core.spec import JobSpec
from trainshed.jobs.errors import BadRequest, ExceedsCapacity
from trainshed.jobs.prepare.allocation import instance_type

LOOK_SECONDS = 0.5
REJOINING_SECONDS = 120  # for nodes to come back after the head has


@dataclass(frozen=True)
class PlacementRequest:
    bundles: list[Resources]
    strategy: str
    avoid: list[str]


class _NotNow(Exception):
    """The job can't be placed as the cluster is, and mustn't hold up those that can."""


def needs_tunnel(spec: JobSpec, config: Config) -> str | None:
    """The setting that forbids its hosts the nodes' own network."""
    encrypted = "encrypt_inter_container_traffic" if spec.encrypt_inter_container_traffic else None
    forced = 'network = "tunnel"' if config.cluster.network == "tunnel" else None
    return config.no_internet_reason(spec) or encrypted or forced


class Reservations:
    def __init__(self, registry: NodeRegistry, prefix: str) -> None:
        self._registry = registry
        self._prefix = prefix
        self._changed = threading.Condition()
        self._line: dict[int, str] = {}
        self._held: set[str] = set()

    def name_of(self, job: Job) -> str:
        return f"{self._prefix}-{job.id}-{job.state.attempt.number}"

    def reserve(
        self, job: Job, config: Config, waiting: Callable[[str], None]
    ) -> tuple[list[HostPlacement], dict[str, list[str]]]:
        """With each host's GPUs."""
        self.keep(job)
        asked: PlacementRequest | None = None
        try:
            while True:
                try:
                    snapshot = self._registry.snapshot()
                    request = self._request(job, config, snapshot)
                    if ahead := self._await_front(job):
                        waiting(f"{ahead} came first")
                        continue
                    if request != asked:  # an earlier server may have left one too
                        self._registry.ray.call("release", name=self.name_of(job))
                    asked = request
                    if placed := self._ask(job, request):
                        return placed
                    waiting(
                        f"it needs {describe_need(request.bundles)}, and the cluster has no room "
                        "now"
                    )
                except (RayUnreachable, _NotNow) as reason:
                    if isinstance(reason, _NotNow):
                        self._step_aside(job)
                    waiting(str(reason))
                    time.sleep(LOOK_SECONDS)
        finally:
            self._step_aside(job)

    def keep(self, job: Job) -> None:
        self._held.add(self.name_of(job))

    def release(self, job: Job) -> None:
        if (name := self.name_of(job)) in self._held:
            self._held.discard(name)
            threading.Thread(target=self._release, args=([name],), daemon=True).start()

    def sweep(self) -> None:
        """Frees what an earlier server, or a broken connection, has left reserved."""
        names = self._registry.ray.call("reservations")
        self._release(
            [name for name in names if name.startswith(self._prefix) and name not in self._held]
        )

    def _release(self, names: Sequence[str]) -> None:
        with suppress(RayUnreachable):
            for name in names:
                self._registry.ray.call("release", name=name)

    def _await_front(self, job: Job) -> str | None:
        """The name of the job that is still ahead."""
        with self._changed:
            self._line[job.id] = job.spec.name
            self._changed.wait_for(lambda: min(self._line) == job.id, 2 * LOOK_SECONDS)
            return None if min(self._line) == job.id else self._line[min(self._line)]

    def _step_aside(self, job: Job) -> None:
        with self._changed:
            self._line.pop(job.id, None)
            self._changed.notify_all()

    def _ask(
        self, job: Job, request: PlacementRequest
    ) -> tuple[list[HostPlacement], dict[str, list[str]]] | None:
        amounts = [
            {"CPU": b.cpus, "GPU": b.gpus, "memory": b.memory_bytes} for b in request.bundles
        ]
        bundles = [{name: amount for name, amount in each.items() if amount} for each in amounts]
        placed = self._registry.ray.call(
            "reserve",
            name=self.name_of(job),
            bundles=bundles,
            strategy=request.strategy,
            avoid=request.avoid,
        )
        if placed is None:
            return None
        nodes = self._registry.usable({each["node"] for each in placed})
        if nodes is None:  # one has just joined or gone
            return None
        names = [host.name for host in job.spec.hosts]
        placements = [
            HostPlacement(name, nodes[each["node"]], resources)
            for name, each, resources in zip(names, placed, request.bundles, strict=True)
        ]
        return placements, {name: each["gpus"] for name, each in zip(names, placed, strict=True)}

    def _request(self, job: Job, config: Config, snapshot: ClusterSnapshot) -> PlacementRequest:
        spec, usable = job.spec, [node for node in snapshot.nodes if node.usable]
        wanted = [resources_of(instance_type(host.instance_type, config)) for host in spec.hosts]
        present = [node.resources for node in usable]
        possible = [*present]
        for resources, most in snapshot.autoscaler_node_types:
            more = (
                len(wanted)
                if most < 0
                else min(most - sum(_alike(resources, other) for other in present), len(wanted))
            )
            possible += [resources] * more if resources.cpus else []
        avoid = sorted(node.id for node in snapshot.nodes if node.alive and node.problem)
        problem = _tunnel_error(usable) if wanted[1:] and not spec.serving else None
        setting = needs_tunnel(spec, config)
        # With no tunnel, hosts either share one machine, or each has a node's network to itself.
        strategies = (
            ["PACK"] if not problem else ["STRICT_PACK", *([] if setting else ["STRICT_SPREAD"])]
        )
        for strategy in strategies:
            if bundles := fit(wanted, possible, strategy):
                return PlacementRequest(bundles, strategy, avoid)
        if config.cluster.autoscales:
            return PlacementRequest(wanted, strategies[-1], avoid)
        if problem and fit(wanted, possible, "PACK"):
            raise BadRequest(
                f"The job's hosts don't fit on one node, so {setting or 'their layout'} needs a "
                f"tunnel between nodes, and there can be none: {problem}",
                fix="Install wireguard-go on every node, and let it open /dev/net/tun.",
            )
        ray = self._registry.ray
        unsettled = any(
            n.alive and n.resources.cpus and not (n.capabilities or n.problem)
            for n in snapshot.nodes
        )
        rejoining = ray.connections > 1 and time.monotonic() - ray.connected_at < REJOINING_SECONDS
        resuming = spec.spot and job.state.attempt.number > 1
        if unsettled or rejoining or resuming or self._registry.shuns_any():
            raise _NotNow(too_large(wanted, snapshot.nodes, who="it").summary)
        raise ExceedsCapacity.of(too_large(wanted, snapshot.nodes))


def _tunnel_error(nodes: Sequence[Node]) -> str | None:
    all_capabilities = {node: node.capabilities for node in nodes if node.capabilities}
    if len({capabilities.network for capabilities in all_capabilities.values()}) == 1:
        return None  # they are one machine, and its bridge will do
    return next(
        (f"on {node}, {s.tunnel_error}" for node, s in all_capabilities.items() if s.tunnel_error),
        None,
    )


def _alike(one: Resources, other: Resources) -> bool:
    """A node that is up reports less memory than its group was declared with."""
    return (one.cpus, one.gpus) == (other.cpus, other.gpus)
