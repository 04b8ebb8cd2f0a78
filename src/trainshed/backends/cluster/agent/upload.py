"""Sends the server what happens on this node: events, checkpoints, and what the hosts leave."""

import shutil
import tarfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from msgspec import DecodeError, json

from trainshed.backends.cluster.agent.server_client import ServerClient
from trainshed.backends.cluster.disk_archive import add_folder
from trainshed.backends.cluster.messages import Step
from trainshed.core.events import CheckpointReady, Event, EventRecord, FileReady, Finished
from trainshed.core.workspace import Workspace
from trainshed.supervisor.event_log import read_lines
from trainshed.util.units import MIB

BLOCK_BYTES = 8 * MIB
_decode = json.Decoder(EventRecord).decode


class NodeUploader:
    """Uploads a node's events, the files that they announce, and its hosts' folders."""

    def __init__(self, client: ServerClient, workspace: Workspace) -> None:
        self.saw_finished = False
        self._client = client
        self._workspace = workspace
        self._offset = 0
        self._lock = threading.Lock()

    def upload_events(self) -> None:
        """Sends the new events, each after the files that it announces."""
        with self._lock:
            while lines := read_lines(self._workspace.event_log, self._offset):
                events = _events_in(lines)
                names = [file.name for event in events for file in _announced_files(event)]
                # All are taken first, or a job that saves fast would outdate each set half-way.
                paths = [self._workspace.take_from_outbox(name) for name in names]
                for name, path in zip(names, paths, strict=True):
                    self._upload_file(name, path)
                self.saw_finished |= any(isinstance(event, Finished) for event in events)
                self._offset = int(
                    self._client.call("events", b"".join(lines), offset=self._offset)
                )

    def upload_disks(self, hosts: Iterable[str]) -> None:
        """Sends the hosts' models, outputs and warm pool caches as one archive."""
        upload, workspace = _Upload(self._client, ""), self._workspace
        with tarfile.TarFile(fileobj=cast(IO[bytes], upload), mode="w", copybufsize=MIB) as tar:
            for host in hosts:
                for folder in (
                    workspace.host(host).model,
                    workspace.host(host).output_data,
                    workspace.pool / host,
                ):
                    add_folder(tar, folder, str(folder.relative_to(workspace.path)))
        upload.flush()
        self._client.call("reached", timeout=None, step=Step.DELIVERED)

    def _upload_file(self, name: str, path: Path) -> None:
        upload = _Upload(self._client, name)
        with suppress(FileNotFoundError):  # it has been sent already, or is outdated
            with path.open("rb") as file:
                shutil.copyfileobj(file, upload, MIB)
            upload.flush()
            path.unlink()


def _events_in(lines: Iterable[bytes]) -> list[Event]:
    events = []
    for line in lines:
        with suppress(DecodeError):  # the server had only the first part of this line
            events.append(_decode(line).event)
    return events


def _announced_files(event: Event) -> list[FileReady]:
    if isinstance(event, CheckpointReady):
        return event.files
    return [event] if isinstance(event, FileReady) else []


class _Upload:
    """A writable file whose content goes to the server in blocks."""

    def __init__(self, client: ServerClient, name: str) -> None:
        self._client = client
        self._name = name
        self._sent = 0
        self._block = bytearray()

    def tell(self) -> int:
        return self._sent + len(self._block)

    def write(self, content: bytes) -> None:
        self._block += content
        if len(self._block) >= BLOCK_BYTES:
            self.flush()

    def flush(self) -> None:
        self._client.call("upload", bytes(self._block), name=self._name, offset=self._sent)
        self._sent += len(self._block)
        self._block.clear()
