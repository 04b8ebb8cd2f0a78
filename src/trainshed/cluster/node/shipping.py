"""Sends the server what happens on this node: events, checkpoints, and what the hosts leave."""

import shutil
import tarfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, cast

from msgspec import json

from trainshed.cluster.disk_archive import add_folder
from trainshed.cluster.node.server_link import ServerLink
from trainshed.jobs.follower import whole_lines
from trainshed.model.events import FileReady, Record
from trainshed.model.units import MIB
from trainshed.model.workspace import Workspace

BLOCK_BYTES = 8 * MIB
# Quotes in a job's own lines are escaped, so only such events have these.
_FILE_READY, _FINISHED = b'"type":"file"', b'"type":"finished"'


class Shipper:
    def __init__(self, link: ServerLink, workspace: Workspace) -> None:
        self.saw_finished = False
        self._link = link
        self._workspace = workspace
        self._offset = 0
        self._lock = threading.Lock()

    def ship_events(self) -> None:
        with self._lock, self._workspace.spool.open("rb") as spool:
            while spool.seek(self._offset) >= 0 and (lines := whole_lines(spool)):
                for line in lines:
                    if _FILE_READY in line and isinstance(
                        event := json.decode(line, type=Record).event, FileReady
                    ):
                        self._ship_file(event.name)
                self.saw_finished = _FINISHED in lines[-1]
                self._offset = int(self._link.call("events", b"".join(lines), offset=self._offset))

    def ship_disks(self, hosts: Iterable[str]) -> None:
        upload, workspace = _Upload(self._link, ""), self._workspace
        with tarfile.TarFile(fileobj=cast(IO[bytes], upload), mode="w", copybufsize=MIB) as tar:
            for host in hosts:
                for folder in (
                    workspace.host(host).model,
                    workspace.host(host).output_data,
                    workspace.pool / host,
                ):
                    add_folder(tar, folder, str(folder.relative_to(workspace.path)))
        upload.flush()
        self._link.call("reached", timeout=None, step="delivered")

    def _ship_file(self, name: str) -> None:
        path, upload = self._workspace.outbox / name, _Upload(self._link, name)
        with suppress(FileNotFoundError):  # it has gone already
            with path.open("rb") as file:
                shutil.copyfileobj(file, upload, MIB)
            upload.flush()
            path.unlink()


class _Upload:
    def __init__(self, link: ServerLink, name: str) -> None:
        self._link = link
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
        self._link.call("upload", bytes(self._block), name=self._name, offset=self._sent)
        self._sent += len(self._block)
        self._block.clear()
