"""The server's side of one node agent: what it has sent, which is kept on disk."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from msgspec import Struct, field, json

from trainshed.backends.cluster.messages import AgentBootstrap, NodeReady, Step
from trainshed.backends.cluster.placement import HostPlacement, Node
from trainshed.core.workspace import Workspace
from trainshed.supervisor.data.unpacking import unpack_host_folders
from trainshed.util.files import write_atomically


class NodeAssignment(Struct, frozen=True):
    """The hosts that one agent runs: all on one machine, though maybe on several of its nodes."""

    placements: list[HostPlacement] = field(name="seats")
    bootstrap: AgentBootstrap = field(name="ticket")

    @property
    def node(self) -> Node:
        return self.placements[0].node


class AgentSession:
    """Stores what one node agent sends, in the folder `nodes/NUMBER` of the workspace."""

    def __init__(
        self,
        assignment: NodeAssignment,
        workspace: Workspace,
        number: int,
        changed: Callable[[], None],
    ) -> None:
        self.assignment = assignment
        self.folder = workspace.nodes / str(number)
        self.task = task_file(workspace, number)
        self.event_log = self.folder / "events.jsonl"
        self.heard = time.monotonic()
        self.lost = False
        # Each call that awaits its reply, by key.
        self.host_calls: dict[str, tuple[bytes, Future[bytes]]] = {}
        self._workspace = workspace
        self._changed = changed
        self._unpacking = threading.Lock()
        self._reached = {path.name for path in self.folder.glob("*")}

    def has(self, step: Step) -> bool:
        return step in self._reached

    def reach(self, step: Step, content: bytes = b"") -> None:
        """Records a step, as a file that the next server finds too."""
        if step is not Step.LEFT:  # by then the workspace may have been deleted
            write_atomically(self.folder / step, content)
        self._reached.add(step)
        self._changed()

    def ready(self) -> NodeReady:
        return json.decode((self.folder / Step.READY).read_bytes(), type=NodeReady)

    def _event_log_bytes(self) -> int:
        return self.event_log.stat().st_size if self.event_log.exists() else 0

    def add_events(self, offset: int, lines: bytes) -> int:
        """Appends events unless they are a repeat. Returns the offset to go on from."""
        if offset == self._event_log_bytes():
            _write(self.event_log, offset, lines, durably=False)
            self._changed()
        return self._event_log_bytes()

    def add_to_file(self, name: str, offset: int, block: bytes) -> None:
        """Writes a block of a file in the outbox or, with no name, of the hosts' archive."""
        path = self._workspace.outbox / Path(name).name if name else self.folder / "disks.tar"
        if not (path.exists() and path.stat().st_nlink > 1):  # else the store has it already
            _write(path, offset, block, durably=True)

    def unpack_disks(self) -> None:
        """Unpacks the archive of what the node's hosts left into the workspace, once."""
        archive = self.folder / "disks.tar"
        with self._unpacking:
            if not self.has(Step.DELIVERED):
                unpack_host_folders(archive, self._workspace.path, "The hosts' output")
                self.reach(Step.DELIVERED)
                archive.unlink()


def task_file(workspace: Workspace, number: int) -> Path:
    """Returns the file that holds an agent's NodeTask."""
    return workspace.nodes / str(number) / "order.json"


def _write(path: Path, offset: int, content: bytes, durably: bool) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        file.seek(offset)
        file.write(content)
        if durably:
            file.flush()
            os.fsync(file.fileno())
