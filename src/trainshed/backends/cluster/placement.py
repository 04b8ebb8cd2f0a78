"""What to reserve for a job's hosts: their instance types, cut down to what nodes there are."""

from collections.abc import Sequence

from msgspec import Struct, field

from trainshed.backends.cluster.messages import NodeCapabilities
from trainshed.core.errors import Problem
from trainshed.core.findings import Cause
from trainshed.core.instances import InstanceType
from trainshed.util.units import count, format_size


class Resources(Struct, frozen=True, order=True):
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
    id: str
    address: str
    name: str
    alive: bool
    resources: Resources = field(name="room")
    # None until it has answered.
    capabilities: NodeCapabilities | None = field(default=None, name="survey")
    problem: str | None = None  # why it can't be used

    @property
    def usable(self) -> bool:
        return bool(self.alive and self.capabilities and self.resources.cpus and not self.problem)

    def __str__(self) -> str:
        return f"{self.address} ({self.name}, {self.id[:8]})"


class ClusterSnapshot(Struct, frozen=True):
    nodes: list[Node] = []
    # What the autoscaler may start; -1 is no limit.
    autoscaler_node_types: list[tuple[Resources, int]] = field(default_factory=list, name="growth")


def resources_of(instance: InstanceType) -> Resources:
    return Resources(instance.gpus, instance.vcpus, instance.memory_bytes)


def fit(
    wanted: Sequence[Resources], nodes: Sequence[Resources], strategy: str
) -> list[Resources] | None:
    """The largest cut with which all the hosts fit, were the nodes idle. It keeps some GPU."""
    needs_gpu = any(each.gpus for each in wanted) and any(node.gpus for node in nodes)
    for most in sorted({node for node in nodes if node.gpus or not needs_gpu}, reverse=True):
        bundles = [each.cut_to(most) for each in wanted]
        if _packs(bundles, nodes, strategy):
            return bundles
    return None


def describe_need(bundles: Sequence[Resources]) -> str:
    sizes = {bundle: bundles.count(bundle) for bundle in bundles}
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


def _packs(bundles: Sequence[Resources], nodes: Sequence[Resources], strategy: str) -> bool:
    if strategy == "STRICT_PACK":
        return any(node.holds(sum(bundles, Resources())) for node in nodes)
    nodes, used = sorted(nodes), [Resources()] * len(nodes)
    for bundle in sorted(bundles, reverse=True):
        place = next((i for i, node in enumerate(nodes) if node.holds(used[i] + bundle)), None)
        if place is None:
            return False
        used[place] = nodes[place] if strategy == "STRICT_SPREAD" else used[place] + bundle
    return True
