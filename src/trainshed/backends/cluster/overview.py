"""The cluster at a glance, for `nodes`, the console and the metrics."""

from typing import Literal

from msgspec import Struct

from trainshed.backends.cluster.placement import Node, Room
from trainshed.backends.ray.backend import Cluster
from trainshed.core.errors import UserError


class NodeRow(Struct, frozen=True):
    id: str
    address: str
    name: str
    state: Literal["ready", "starting", "no CPUs", "unusable", "dead"]
    total: Room
    reserved: Room  # by our jobs; others may use the cluster too
    jobs: list[str]
    note: str | None


class Overview(Struct, frozen=True):
    ray: str
    autoscales: bool
    nodes: list[NodeRow]


def overview(cluster: Cluster | None) -> Overview:
    """Raises UserError if Ray can't be reached."""
    if cluster is None:
        raise UserError(
            "This server runs jobs on its own machine. For a cluster: trainshed serve --ray ADDRESS"
        )
    layout, leases = cluster.roster.layout(max_age=0.5), list(cluster.leases.values())
    seats = [
        (lease.job.spec.name, seat)
        for lease in leases
        for each in lease.terms.postings
        for seat in each.seats
    ]
    back = {node.address for node in layout.nodes if node.alive}
    rows = [
        NodeRow(
            *(node.id, node.address, node.name, _state(node), node.room),
            reserved=sum((seat.room for _, seat in seats if seat.node.id == node.id), Room()),
            jobs=list(dict.fromkeys(job for job, seat in seats if seat.node.id == node.id)),
            note=_note(node),
        )
        for node in sorted(layout.nodes, key=lambda node: (not node.alive, node.address))
        if node.alive or node.address not in back
    ]
    return Overview(cluster.roster.ray.address, bool(layout.growth), rows)


def _state(node: Node) -> Literal["ready", "starting", "no CPUs", "unusable", "dead"]:
    if not node.alive:
        return "dead"
    if node.problem or not node.room.cpus:
        return "unusable" if node.problem else "no CPUs"
    return "ready" if node.survey else "starting"


def _note(node: Node) -> str | None:
    if node.problem or not node.survey:
        return node.problem
    if node.survey.sandbox_obstacle:
        return f"no sandbox: {node.survey.sandbox_obstacle}"
    return node.survey.tunnel_obstacle and f"no tunnel: {node.survey.tunnel_obstacle}"
