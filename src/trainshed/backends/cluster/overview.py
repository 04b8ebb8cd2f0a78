"""The cluster at a glance, for `nodes`, the console and the metrics."""

from typing import Literal

from msgspec import Struct

from trainshed.backends.cluster.backend import ClusterBackend
from trainshed.backends.cluster.placement import Node, Resources
from trainshed.core.errors import UserError


class NodeRow(Struct, frozen=True):
    id: str
    address: str
    name: str
    state: Literal["ready", "starting", "no CPUs", "unusable", "dead"]
    total: Resources
    reserved: Resources  # by our jobs; others may use the cluster too
    jobs: list[str]
    note: str | None


class Overview(Struct, frozen=True):
    ray: str
    autoscales: bool
    nodes: list[NodeRow]


def overview(cluster: ClusterBackend | None) -> Overview:
    """Raises UserError if Ray can't be reached."""
    if cluster is None:
        raise UserError(
            "This server runs jobs on its own machine. For a cluster: trainshed serve --ray ADDRESS"
        )
    snapshot = cluster.registry.snapshot(max_age=0.5)
    cluster_attempts = list(cluster.cluster_attempts.values())
    placements = [
        (cluster_attempt.job.spec.name, placement)
        for cluster_attempt in cluster_attempts
        for each in cluster_attempt.attempt_state.assignments
        for placement in each.placements
    ]
    back = {node.address for node in snapshot.nodes if node.alive}
    rows = [
        NodeRow(
            *(node.id, node.address, node.name, _state(node), node.resources),
            reserved=sum(
                (
                    placement.resources
                    for _, placement in placements
                    if placement.node.id == node.id
                ),
                Resources(),
            ),
            jobs=list(
                dict.fromkeys(job for job, placement in placements if placement.node.id == node.id)
            ),
            note=_note(node),
        )
        for node in sorted(snapshot.nodes, key=lambda node: (not node.alive, node.address))
        if node.alive or node.address not in back
    ]
    return Overview(cluster.registry.ray.address, bool(snapshot.autoscaler_node_types), rows)


def _state(node: Node) -> Literal["ready", "starting", "no CPUs", "unusable", "dead"]:
    if not node.alive:
        return "dead"
    if node.problem or not node.resources.cpus:
        return "unusable" if node.problem else "no CPUs"
    return "ready" if node.capabilities else "starting"


def _note(node: Node) -> str | None:
    if node.problem or not node.capabilities:
        return node.problem
    if node.capabilities.sandbox_error:
        return f"no sandbox: {node.capabilities.sandbox_error}"
    return node.capabilities.tunnel_error and f"no tunnel: {node.capabilities.tunnel_error}"
