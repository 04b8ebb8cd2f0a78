"""What the server and the nodes tell each other."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from trainshed.core.events import StopReason
from trainshed.core.job import Job
from trainshed.core.plan import Peer, Plan, Staged

NODE_PATH = "/_node"  # no bucket can have this name
PROTOCOL = 1


class NodeCapabilities(Struct, frozen=True):
    """What a node can do. Each obstacle says why not."""

    version: str
    network: str  # nodes with the same one share their ports
    sandbox_error: str | None = field(default=None, name="sandbox_obstacle")
    tunnel_error: str | None = field(default=None, name="tunnel_obstacle")


class AgentBootstrap(Struct, frozen=True):
    """Passed through Ray. With it, a node agent asks the server for the rest."""

    name: str
    url: str
    token: str
    certificate: str | None  # the server's own, in PEM
    gpus: list[str]


class NetworkMode(StrEnum):
    """Between the hosts of one job."""

    BRIDGE = "bridge"  # they are on one machine
    DIRECT = "direct"
    TUNNEL = "tunnel"


class InputFile(Struct, frozen=True, array_like=True):
    path: str  # in the workspace
    size: int
    identity: str  # changes with the content; empty if it must not be cached


class NodeTask(Struct, frozen=True, kw_only=True):
    job: Job
    config: dict[str, Any]
    cpus: dict[str, int]  # for each host of this node
    address: str  # the node's own
    network_mode: NetworkMode = field(name="link")
    workspace: str  # the server's, which `staged` names
    staged: Staged
    files: list[InputFile]
    has_pool: bool


class NodeReady(Struct, frozen=True):
    """A node is ready."""

    plan: Plan
    peers: list[Peer]


class AgentCommands(Struct, frozen=True):
    version: str = ""
    peers: list[Peer] | None = None  # once every node is ready
    stop: StopReason | None = None
    questions: list[str] = []  # each is fetched by its key, since it may hold a payload
    collect: bool = False  # send what the hosts left
    over: bool = False
    hurry: bool = False  # cut the stop's grace period short
