"""The cluster at a glance, for `trainshed nodes`, the console and the metrics."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from trainshed.backends.cluster.backend import ClusterBackend
from trainshed.backends.cluster.placement import HostPlacement, Node, Resources
from trainshed.core.errors import UserError

NodeState = Literal["ready", "starting", "no CPUs", "unusable", "dead"]


class NodeRow(Struct, frozen=True):
    id: str
    address: str
    name: str
    state: NodeState
    total: Resources
    reserved: Resources  # by our jobs; others may use the cluster too
    jobs: list[str]
    note: str | None


class Overview(Struct, frozen=True):
    ray: str  # the scheduler's address
    autoscales: bool
    nodes: list[NodeRow]


def overview(cluster: ClusterBackend | None) -> Overview:
    """Lists the nodes and their jobs. Raises UserError if there is no cluster, or no answer."""
    if cluster is None:
        raise UserError(
            "This server runs jobs on its own machine. For a cluster: trainshed serve --ray ADDRESS"
        )
    snapshot = cluster.registry.snapshot(max_age=0.5)
    placed: dict[str, list[tuple[str, HostPlacement]]] = defaultdict(list)
    for attempt in list(cluster.running.values()):
        for assignment in attempt.agents.state.assignments:
            for placement in assignment.placements:
                placed[placement.node.id].append((attempt.job.spec.name, placement))
    # A machine that has rejoined is listed twice by the scheduler, once as dead.
    alive = {node.address for node in snapshot.nodes if node.alive}
    rows = [
        _row(node, placed[node.id])
        for node in sorted(snapshot.nodes, key=lambda node: (not node.alive, node.address))
        if node.alive or node.address not in alive
    ]
    return Overview(cluster.scheduler.address, bool(snapshot.autoscaler_node_types), rows)


def _row(node: Node, placed: list[tuple[str, HostPlacement]]) -> NodeRow:
    return NodeRow(
        id=node.id,
        address=node.address,
        name=node.name,
        state=_state(node),
        total=node.resources,
        reserved=sum((placement.resources for _, placement in placed), Resources()),
        jobs=list(dict.fromkeys(job for job, _ in placed)),
        note=_note(node),
    )


def _state(node: Node) -> NodeState:
    if not node.alive:
        return "dead"
    if node.problem:
        return "unusable"
    if not node.resources.cpus:
        return "no CPUs"
    return "ready" if node.capabilities else "starting"


def _note(node: Node) -> str | None:
    if node.problem or not node.capabilities:
        return node.problem
    if node.capabilities.sandbox_error:
        return f"no sandbox: {node.capabilities.sandbox_error}"
    return node.tunnel_error and f"no tunnel: {node.tunnel_error}"
