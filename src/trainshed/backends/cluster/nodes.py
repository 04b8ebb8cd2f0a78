"""The cluster's nodes, as the scheduler last listed them, and which of them we can use."""

import math
import threading
import time
from collections.abc import Callable, Collection

from msgspec import structs

from trainshed.backends.cluster.agent.capabilities import own_version
from trainshed.backends.cluster.placement import ClusterSnapshot, Node
from trainshed.backends.cluster.scheduler import Scheduler
from trainshed.config import Config
from trainshed.store.server_files import Address
from trainshed.supervisor.sandbox.namespaces import identity_of

FRESH_SECONDS = 2
QUARANTINED_SECONDS = 120


class NodeRegistry:
    """Caches the scheduler's list of nodes, and adds why each unusable one can't be used."""

    def __init__(
        self, scheduler: Scheduler, address: Address, config: Callable[[], Config]
    ) -> None:
        self._scheduler = scheduler
        self._address = address
        self._config = config
        self._own_version = own_version()
        self._own_network = identity_of("net")
        self._lock = threading.Lock()
        self._snapshot = ClusterSnapshot()
        self._listed_at = -math.inf
        self._quarantined: dict[str, float] = {}

    def snapshot(self, max_age: float = FRESH_SECONDS) -> ClusterSnapshot:
        """Returns a list that is at most `max_age` seconds old. Raises SchedulerUnreachable."""
        with self._lock:
            if time.monotonic() - self._listed_at > max_age:
                self._snapshot = self._scheduler.list_nodes()
                self._listed_at = time.monotonic()
        nodes = [
            structs.replace(node, problem=node.problem or self._problem(node))
            for node in self._snapshot.nodes
        ]
        return structs.replace(self._snapshot, nodes=nodes)

    def usable(self, ids: Collection[str]) -> dict[str, Node] | None:
        """Returns the usable nodes by id, or None unless all of `ids` are among them."""
        for max_age in (FRESH_SECONDS, 0):
            nodes = {node.id: node for node in self.snapshot(max_age).nodes if node.usable}
            if nodes.keys() >= set(ids):
                return nodes
        return None

    def quarantine(self, node: Node) -> None:
        """Keeps jobs off a silent node for a while, since the scheduler may still hear it."""
        self._quarantined[node.id] = time.monotonic() + QUARANTINED_SECONDS

    def unquarantine(self, node_id: str) -> None:
        self._quarantined.pop(node_id, None)

    def has_quarantined(self) -> bool:
        return any(until > time.monotonic() for until in list(self._quarantined.values()))

    def url_for(self, node: Node) -> str | None:
        """Returns the URL by which the node reaches the server, if it can."""
        is_here = node.network == self._own_network
        return self._address.url if is_here else self._address.public_url

    def _problem(self, node: Node) -> str | None:
        if not node.capabilities:
            return None
        if node.capabilities.version != self._own_version:
            return (
                f"it has trainshed {node.capabilities.version}, and the server has "
                f"{self._own_version}. Install the same release on both."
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
