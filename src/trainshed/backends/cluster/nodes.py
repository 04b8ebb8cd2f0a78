"""The cluster's nodes, as Ray last listed them, and which of them we can use."""

import threading
import time
from collections.abc import Callable, Collection

import msgspec
from msgspec import structs

from trainshed.backends.cluster.agent.capabilities import own_version
from trainshed.backends.cluster.placement import ClusterSnapshot, Node
from trainshed.backends.ray.driver_client import RayDriverClient
from trainshed.config import Config
from trainshed.store.server_files import Address
from trainshed.supervisor.sandbox.namespaces import identity_of

FRESH_SECONDS = 2
QUARANTINED_SECONDS = 120


class NodeRegistry:
    def __init__(
        self, ray: RayDriverClient, address: Address, config: Callable[[], Config]
    ) -> None:
        self.ray = ray
        self._address = address
        self._config = config
        self._own = own_version(), identity_of("net")
        self._lock = threading.Lock()
        self._snapshot, self._listed_at = ClusterSnapshot(), -float("inf")
        self._quarantined: dict[str, float] = {}

    def snapshot(self, max_age: float = FRESH_SECONDS) -> ClusterSnapshot:
        """Raises RayUnreachable."""
        with self._lock:
            if time.monotonic() - self._listed_at > max_age:
                self._snapshot = msgspec.convert(self.ray.call("layout"), ClusterSnapshot)
                self._listed_at = time.monotonic()
        nodes = [
            structs.replace(node, problem=node.problem or self._problem(node))
            for node in self._snapshot.nodes
        ]
        return ClusterSnapshot(nodes, self._snapshot.autoscaler_node_types)

    def usable(self, ids: Collection[str]) -> dict[str, Node] | None:
        for max_age in (FRESH_SECONDS, 0):
            nodes = {node.id: node for node in self.snapshot(max_age).nodes if node.usable}
            if nodes.keys() >= set(ids):
                return nodes
        return None

    def quarantine(self, node: Node) -> None:
        """Ray may still hear a node that we don't."""
        self._quarantined[node.id] = time.monotonic() + QUARANTINED_SECONDS

    def unquarantine(self, node_id: str) -> None:
        self._quarantined.pop(node_id, None)

    def shuns_any(self) -> bool:
        return any(until > time.monotonic() for until in list(self._quarantined.values()))

    def url_for(self, node: Node) -> str | None:
        is_here = node.capabilities and node.capabilities.network == self._own[1]
        return self._address.url if is_here else self._address.public_url

    def _problem(self, node: Node) -> str | None:
        if not node.capabilities:
            return None
        if node.capabilities.version != self._own[0]:
            return (
                f"it has trainshed {node.capabilities.version}, and the server has {self._own[0]}."
            )
        if node.capabilities.sandbox_error and self._config().sandbox.mode != "off":
            return (
                f"it has no sandbox: {node.capabilities.sandbox_error}. `trainshed doctor` there "
                "gives the fix."
            )
        if not self.url_for(node):
            return "it can't reach a server that listens on loopback. Give `serve` a --host."
        if self._quarantined.get(node.id, 0) > time.monotonic():
            return "it has just gone silent under a job."
        return None
