"""Describes nodes, and fits a job's hosts on them by cutting their instance types down."""

from collections.abc import Sequence
from enum import Enum, auto

from msgspec import Struct, field

from trainshed.backends.cluster.messages import NodeCapabilities
from trainshed.core.errors import Problem
from trainshed.core.findings import Cause
from trainshed.core.instances import InstanceType
from trainshed.util.units import count, format_size


class Strategy(Enum):
    """How a job's hosts may be spread over nodes."""

    FEWEST_NODES = auto()
    ONE_NODE = auto()
    NODE_EACH = auto()


class Resources(Struct, frozen=True, order=True):
    """What a node has or a host needs. They sort by GPUs, then CPUs, then memory."""

    gpus: int = 0
    cpus: int = 0
    memory_bytes: int = 0

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(
            self.gpus + other.gpus, self.cpus + other.cpus, self.memory_bytes + other.memory_bytes
        )

    def __str__(self) -> str:
        gpus = f"{count(self.gpus, 'GPU')}, " if self.gpus else ""
        return f"{gpus}{count(self.cpus, 'CPU')} and {format_size(self.memory_bytes)}"

    def holds(self, other: "Resources") -> bool:
        return (
            self.gpus >= other.gpus
            and self.cpus >= other.cpus
            and self.memory_bytes >= other.memory_bytes
        )

    def cut_to(self, most: "Resources") -> "Resources":
        return Resources(
            min(self.gpus, most.gpus),
            min(self.cpus, most.cpus),
            min(self.memory_bytes, most.memory_bytes),
        )


class Node(Struct, frozen=True):
    """A node as its scheduler lists it, with what our probe found there."""

    id: str
    address: str
    name: str
    alive: bool
    resources: Resources = field(name="room")
    # None until it has run the probe.
    capabilities: NodeCapabilities | None = field(default=None, name="survey")
    problem: str | None = None  # why it can't be used

    @property
    def usable(self) -> bool:
        return bool(self.alive and self.capabilities and self.resources.cpus and not self.problem)

    @property
    def awaits_probe(self) -> bool:
        """Says whether it could take jobs, and we don't know yet if it will do."""
        return bool(self.alive and self.resources.cpus and not (self.capabilities or self.problem))

    @property
    def network(self) -> str:
        """Identifies its machine, which a scheduler may count as several nodes."""
        return self.capabilities.network if self.capabilities else self.id

    @property
    def tunnel_error(self) -> str | None:
        return self.capabilities.tunnel_error if self.capabilities else None

    def __str__(self) -> str:
        return f"{self.address} ({self.name}, {self.id[:8]})"


class ClusterSnapshot(Struct, frozen=True):
    """The cluster at one moment."""

    nodes: list[Node] = []
    # Each kind of node that an autoscaler may start, and how many at most; -1 is no limit.
    autoscaler_node_types: list[tuple[Resources, int]] = []
    rejoining: bool = False  # the scheduler has just restarted, so nodes may be missing


class HostPlacement(Struct, frozen=True):
    """Where one host's resources are reserved."""

    host: str
    node: Node
    resources: Resources = field(name="room")
    gpus: list[str] = []  # as CUDA_VISIBLE_DEVICES names them on the node


def resources_of(instance: InstanceType) -> Resources:
    return Resources(instance.gpus, instance.vcpus, instance.memory_bytes)


def fit(
    wanted: Sequence[Resources], nodes: Sequence[Resources], strategy: Strategy
) -> list[Resources] | None:
    """Cuts the hosts down as little as lets them all fit on the idle nodes. None if nothing does.

    Hosts that want a GPU keep at least one, if any node has one.
    """
    needs_gpu = any(each.gpus for each in wanted) and any(node.gpus for node in nodes)
    for most in sorted({node for node in nodes if node.gpus or not needs_gpu}, reverse=True):
        hosts = [each.cut_to(most) for each in wanted]
        if _packs(hosts, nodes, strategy):
            return hosts
    return None


def describe_need(hosts: Sequence[Resources]) -> str:
    sizes = {host: hosts.count(host) for host in hosts}
    return " and ".join(
        f"{count(number, 'host')} with {size}" + " each" * (number > 1)
        for size, number in sizes.items()
    )


def too_large(wanted: Sequence[Resources], nodes: Sequence[Node], who: str = "The job") -> Problem:
    """Says what `who` needs, what the cluster has, and which nodes can't be used."""
    usable = [node.resources for node in nodes if node.usable]
    unusable = [
        f" {node} can't be used: {node.problem}" for node in nodes if node.alive and node.problem
    ]
    least = [each.cut_to(max(usable)) for each in wanted] if usable else wanted
    has = (
        f"{count(len(usable), 'node')} with {sum(usable, Resources())} in all"
        if usable
        else "no node that can run one"
    )
    return Problem(
        Cause.QUOTA_OR_CAPACITY,
        f"{who} needs {describe_need(least)}, and the cluster has {has}",
        f"Use fewer hosts or a smaller instance type, or add nodes.{''.join(unusable[:2])}",
    )


def _packs(hosts: Sequence[Resources], nodes: Sequence[Resources], strategy: Strategy) -> bool:
    """Says whether the hosts fit, putting each, largest first, on the smallest node that can."""
    if strategy is Strategy.ONE_NODE:
        return any(node.holds(sum(hosts, Resources())) for node in nodes)
    nodes, used = sorted(nodes), [Resources()] * len(nodes)
    for host in sorted(hosts, reverse=True):
        place = next((i for i, node in enumerate(nodes) if node.holds(used[i] + host)), None)
        if place is None:
            return False
        used[place] = nodes[place] if strategy is Strategy.NODE_EACH else used[place] + host
    return True
