"""The server's side of one node agent: what it has sent, which is kept on disk."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from msgspec import Struct, field, json

from trainshed.backends.cluster.messages import AgentBootstrap, NodeReady
from trainshed.backends.cluster.placement import Node, Resources
from trainshed.core.workspace import Workspace
from trainshed.supervisor.data.unpacking import unpack_host_folders
from trainshed.util.files import write_atomically


class HostPlacement(Struct, frozen=True):
    """Where Ray has made room for one host."""

    host: str
    node: Node
    resources: Resources = field(name="room")


class NodeAssignment(Struct, frozen=True):
    """The hosts on one machine. Ray may count that as several nodes."""

    placements: list[HostPlacement] = field(name="seats")
    bootstrap: AgentBootstrap = field(name="ticket")

    @property
    def node(self) -> Node:
        return self.placements[0].node


class AgentSession:
    def __init__(
        self,
        assignment: NodeAssignment,
        workspace: Workspace,
        number: int,
        changed: Callable[[], None],
    ) -> None:
        self.assignment = assignment
        self.folder = workspace.nodes / str(number)
        self.task = self.folder / "order.json"
        self.event_log = self.folder / "events.jsonl"
        self.heard = time.monotonic()
        self.lost = self.left = False
        self.questions: dict[str, tuple[bytes, Future[bytes]]] = {}
        self._workspace = workspace
        self._changed = changed
        self._unpacking = threading.Lock()
        self._reached = {path.name for path in self.folder.glob("*")}

    def has(self, step: str) -> bool:
        """The steps are begun, offer, finished and delivered."""
        return step in self._reached

    def reach(self, step: str, content: bytes = b"") -> None:
        write_atomically(self.folder / step, content)
        self._reached.add(step)
        self._changed()

    def ready(self) -> NodeReady:
        return json.decode((self.folder / "offer").read_bytes(), type=NodeReady)

    def event_log_bytes(self) -> int:
        return self.event_log.stat().st_size if self.event_log.exists() else 0

    def add_events(self, offset: int, lines: bytes) -> int:
        """Returns how much we have, which is where the node agent goes on from."""
        if offset == self.event_log_bytes():
            _write(self.event_log, offset, lines, durably=False)
            self._changed()
        return self.event_log_bytes()

    def add_to_file(self, name: str, offset: int, block: bytes) -> None:
        """With no name, it is the archive of what the hosts left."""
        path = self._workspace.outbox / Path(name).name if name else self.folder / "disks.tar"
        if not (path.exists() and path.stat().st_nlink > 1):  # else the store has it already
            _write(path, offset, block, durably=True)

    def unpack_disks(self) -> None:
        archive = self.folder / "disks.tar"
        with self._unpacking:
            if not self.has("delivered"):
                unpack_host_folders(archive, self._workspace.path, "The hosts' output")
                self.reach("delivered")
                archive.unlink()


def _write(path: Path, offset: int, content: bytes, durably: bool) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        file.seek(offset)
        file.write(content)
        if durably:
            file.flush()
            os.fsync(file.fileno())
