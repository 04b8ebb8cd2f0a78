"""Writes down, for each node of an attempt, what it must fetch and run."""

import hashlib
import io
import os
import stat
import tarfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import json, structs

from trainshed.backends.base import AttemptContext
from trainshed.backends.cluster.agent_session import NodeAssignment, task_file
from trainshed.backends.cluster.disk_archive import add_folder
from trainshed.backends.cluster.messages import InputFile, NetworkMode, NodeTask
from trainshed.config import to_table
from trainshed.core.plan import FolderInput, Staged
from trainshed.runtimes.errors import BuildCancelled
from trainshed.util.file_trees import walk_path
from trainshed.util.files import write_atomically
from trainshed.util.units import MIB


class _CancellableFile(io.BufferedWriter):
    """A new file that refuses to be written once the job has been stopped."""

    def __init__(self, path: Path, cancelled: threading.Event) -> None:
        super().__init__(io.FileIO(path, "w"))
        self._cancelled = cancelled

    def write(self, content: Any) -> int:
        if self._cancelled.is_set():
            raise BuildCancelled
        return super().write(content)


def write_tasks(
    context: AttemptContext, assignments: Sequence[NodeAssignment], network_mode: NetworkMode
) -> None:
    """Writes each agent's task into the workspace, from where the agent will fetch it."""
    for number, assignment in enumerate(assignments):
        task = _task(context, assignment, network_mode)
        write_atomically(task_file(context.workspace, number), json.encode(task))


def _task(
    context: AttemptContext, assignment: NodeAssignment, network_mode: NetworkMode
) -> NodeTask:
    workspace = context.workspace
    cpus = {placement.host: placement.resources.cpus for placement in assignment.placements}
    hosts = {host: context.staged.hosts[host] for host in cpus}
    wanted = {
        str(workspace.code_archive),
        str(workspace.checkpoints),
        context.staged.code_archive or "",
    }
    for channel in (channel for host in hosts.values() for channel in host.channels):
        if isinstance(channel, FolderInput):
            wanted.add(channel.folder)
        else:
            wanted.update(part.file or "" for record in channel.records for part in record)
    for host in hosts if context.pool else ():
        wanted.add(str(_packed_pool(context, host)))
    root = f"{workspace.path}/"
    paths = {file for top in wanted if top.startswith(root) for file in _files_under(top)}
    return NodeTask(
        job=structs.replace(context.job, request={}),
        # The credentials of external buckets stay on the server.
        config=to_table(structs.replace(context.config, buckets={})),
        cpus=cpus,
        address=assignment.node.address,
        network_mode=network_mode,
        workspace=str(workspace.path),
        staged=Staged(hosts, context.staged.code_archive),
        files=[_described(path, root) for path in sorted(paths)],
        has_pool=context.pool is not None,
    )


def _packed_pool(context: AttemptContext, host: str) -> Path:
    """Packs a host's warm pool cache for its node, and returns the archive."""
    context.workspace.pool.mkdir(exist_ok=True)
    archive = context.workspace.pool / f"{host}.tar"
    with (
        _CancellableFile(archive, context.cancelled) as file,
        tarfile.TarFile(fileobj=file, mode="w", copybufsize=MIB) as tar,
    ):
        add_folder(tar, Path(context.pool or "", host), host)
    return archive


def _files_under(top: str) -> Iterator[str]:
    if os.path.isfile(top):
        yield top
    for entry in walk_path(top):
        if not stat.S_ISDIR(entry.status.st_mode):
            yield f"{top}/{entry.path}"


def _described(path: str, root: str) -> InputFile:
    """Describes an input. Only links to stored objects may be cached, and no decrypted copy."""
    status = os.stat(path)
    facts = (os.uname().nodename, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
    identity = hashlib.sha256(repr(facts).encode()).hexdigest()[:32] if status.st_nlink > 1 else ""
    return InputFile(path.removeprefix(root), status.st_size, identity)
