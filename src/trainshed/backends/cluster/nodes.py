"""The cluster's nodes, as Ray last listed them, and which of them we can use."""

import threading
import time
from collections.abc import Callable, Collection

import msgspec
from msgspec import structs

from trainshed.backends.cluster.agent.capabilities import own_version
from trainshed.backends.cluster.placement import Layout, Node
from trainshed.backends.ray.driver_client import RayLink
from trainshed.config import Config
from trainshed.store.server_files import Address
from trainshed.supervisor.sandbox.namespaces import identity_of

FRESH_SECONDS = 2
SHUNNED_SECONDS = 120


class Roster:
    def __init__(self, ray: RayLink, address: Address, config: Callable[[], Config]) -> None:
        self.ray = ray
        self._address = address
        self._config = config
        self._own = own_version(), identity_of("net")
        self._lock = threading.Lock()
        self._layout, self._listed_at = Layout(), -float("inf")
        self._shunned: dict[str, float] = {}

    def layout(self, max_age: float = FRESH_SECONDS) -> Layout:
        """Raises RayUnreachable."""
        with self._lock:
            if time.monotonic() - self._listed_at > max_age:
                self._layout = msgspec.convert(self.ray.call("layout"), Layout)
                self._listed_at = time.monotonic()
        nodes = [
            structs.replace(node, problem=node.problem or self._problem(node))
            for node in self._layout.nodes
        ]
        return Layout(nodes, self._layout.growth)

    def usable(self, ids: Collection[str]) -> dict[str, Node] | None:
        for max_age in (FRESH_SECONDS, 0):
            nodes = {node.id: node for node in self.layout(max_age).nodes if node.usable}
            if nodes.keys() >= set(ids):
                return nodes
        return None

    def shun(self, node: Node) -> None:
        """Ray may still hear a node that we don't."""
        self._shunned[node.id] = time.monotonic() + SHUNNED_SECONDS

    def forgive(self, node_id: str) -> None:
        self._shunned.pop(node_id, None)

    def shuns_any(self) -> bool:
        return any(until > time.monotonic() for until in list(self._shunned.values()))

    def url_for(self, node: Node) -> str | None:
        is_here = node.survey and node.survey.network == self._own[1]
        return self._address.url if is_here else self._address.public_url

    def _problem(self, node: Node) -> str | None:
        if not node.survey:
            return None
        if node.survey.version != self._own[0]:
            return f"it has trainshed {node.survey.version}, and the server has {self._own[0]}."
        if node.survey.sandbox_obstacle and self._config().sandbox.mode != "off":
            return (
                f"it has no sandbox: {node.survey.sandbox_obstacle}. `trainshed doctor` there "
                "gives the fix."
            )
        if not self.url_for(node):
            return "it can't reach a server that listens on loopback. Give `serve` a --host."
        if self._shunned.get(node.id, 0) > time.monotonic():
            return "it has just gone silent under a job."
        return None
