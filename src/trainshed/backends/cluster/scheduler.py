"""What the cluster back end needs from a scheduler, such as Ray."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from trainshed.backends.cluster.messages import AgentBootstrap
from trainshed.backends.cluster.placement import ClusterSnapshot, Resources, Strategy
from trainshed.core.errors import UserError

# Arguments for a node's Python. The first prints the node's NodeCapabilities.
PROBE_ARGUMENTS = ("-P", "-m", "trainshed.backends.cluster.agent", "probe")
# This one reads an AgentBootstrap from standard input, and runs until the attempt is over.
AGENT_ARGUMENTS = ("-P", "-m", "trainshed.backends.cluster.agent", "run")


class SchedulerUnreachable(UserError):
    """The scheduler doesn't answer, or has failed a call. The call may work later."""


class PlacementRequest(Struct, frozen=True):
    """Asks for resources for all of a job's hosts at once."""

    hosts: list[Resources]
    strategy: Strategy
    avoid: list[str]  # the ids of nodes that can't be used


class ReservedHost(Struct, frozen=True):
    """Where the scheduler has reserved one host's resources."""

    node_id: str
    gpus: list[str]  # as CUDA_VISIBLE_DEVICES names them on that node


class Scheduler(Protocol):
    """Lists nodes, reserves their resources and starts node agents.

    Any method may raise SchedulerUnreachable, and must be safe to repeat. Reservations and agents
    must outlive the server, since the next one finds them again.
    """

    name: str  # for messages
    address: str

    def list_nodes(self) -> ClusterSnapshot:
        """Lists the nodes, each with its capabilities once it has run the probe."""

    def reserve(self, name: str, request: PlacementRequest) -> list[ReservedHost] | None:
        """Asks for a reservation, or polls it. Returns None while it is still pending."""

    def list_reservations(self) -> list[str]:
        """Returns the names of the reservations that are pending or granted."""

    def release(self, name: str) -> None:
        """Cancels a reservation, if there is one. It must not kill the agents."""

    def launch(self, name: str, bootstraps: Mapping[str, AgentBootstrap]) -> None:
        """Starts an agent on each of these nodes of a reservation, without waiting for its end."""
