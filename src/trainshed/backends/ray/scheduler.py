"""Translates between the cluster back end's types and Ray's."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import convert, json, structs

from trainshed.backends.cluster.agent.capabilities import own_version
from trainshed.backends.cluster.messages import AgentBootstrap, NodeCapabilities
from trainshed.backends.cluster.placement import ClusterSnapshot, Node, Resources, Strategy
from trainshed.backends.cluster.scheduler import (
    AGENT_ARGUMENTS,
    PROBE_ARGUMENTS,
    PlacementRequest,
    ReservedHost,
)
from trainshed.backends.ray.driver_client import RayDriverClient

REJOINING_SECONDS = 120  # for nodes to come back after the head has
MAX_CAUSE_CHARACTERS = 200
# Release 0.1.0 had its probe in another module. Running that tells us the node's version.
_PROBES = (PROBE_ARGUMENTS, ("-P", "-m", "trainshed.cluster.node", "survey"))
_STRATEGIES = {
    Strategy.FEWEST_NODES: "PACK",
    Strategy.ONE_NODE: "STRICT_PACK",
    Strategy.NODE_EACH: "STRICT_SPREAD",
}


class RayScheduler:
    """Reserves resources as detached placement groups, and starts agents from Ray tasks."""

    name = "Ray"

    def __init__(self, address: str, log: Path) -> None:
        self.address = address
        self._driver = RayDriverClient(address, log)
        self._version = own_version()
        self._unfit: list[str] = []  # nodes whose trainshed may be installed or upgraded later

    def list_nodes(self) -> ClusterSnapshot:
        listed = self._driver.call("list_nodes", probes=_PROBES, probe_again=self._unfit)
        nodes = [_node(each) for each in listed["nodes"]]
        self._unfit = [
            node.id
            for node in nodes
            if node.problem or (node.capabilities and node.capabilities.version != self._version)
        ]
        node_types = [(_resources(amounts), most) for amounts, most in listed["node_types"]]
        rejoining = time.monotonic() - self._driver.reconnected_at < REJOINING_SECONDS
        return ClusterSnapshot(nodes, node_types, rejoining)

    def reserve(self, name: str, request: PlacementRequest) -> list[ReservedHost] | None:
        reserved = self._driver.call(
            "reserve",
            name=name,
            bundles=[_bundle(resources) for resources in request.hosts],
            strategy=_STRATEGIES[request.strategy],
            avoid=request.avoid,
        )
        return None if reserved is None else convert(reserved, list[ReservedHost])

    def list_reservations(self) -> list[str]:
        return list(self._driver.call("list_reservations"))

    def release(self, name: str) -> None:
        self._driver.call("release", name=name)

    def launch(self, name: str, bootstraps: Mapping[str, AgentBootstrap]) -> None:
        """Starts the agents detached, so that they outlive Ray's workers and Ray itself."""
        inputs = {node_id: json.encode(each).decode() for node_id, each in bootstraps.items()}
        self._driver.call("launch", arguments=[*AGENT_ARGUMENTS, "--detach"], inputs=inputs)


def _node(listed: dict[str, Any]) -> Node:
    resources = _resources(listed["resources"])
    node = Node(listed["id"], listed["address"], listed["name"], listed["alive"], resources)
    if listed["probe"] is None:
        return node
    succeeded, output = listed["probe"]
    if succeeded:
        return structs.replace(node, capabilities=json.decode(output, type=NodeCapabilities))
    cause = output.strip().rpartition("\n")[2][:MAX_CAUSE_CHARACTERS]
    problem = f"trainshed doesn't run there ({cause}). Install it beside Ray."
    return structs.replace(node, problem=problem)


def _resources(amounts: Mapping[str, float]) -> Resources:
    return Resources(*(int(amounts.get(name, 0)) for name in ("GPU", "CPU", "memory")))


def _bundle(resources: Resources) -> dict[str, int]:
    amounts = {"CPU": resources.cpus, "GPU": resources.gpus, "memory": resources.memory_bytes}
    return {name: amount for name, amount in amounts.items() if amount}
