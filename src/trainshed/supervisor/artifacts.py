"""Merges the hosts' output folders into what goes to S3. No host may still be running."""

import os
import stat
import tarfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, cast

from isal import igzip_threaded

from trainshed.model.events import FileReady, Packing
from trainshed.model.plan import Plan
from trainshed.model.spec import S3Location
from trainshed.model.units import MIB
from trainshed.model.workspace import Workspace
from trainshed.supervisor.safe_files import open_regular_file
from trainshed.supervisor.spool import Spool

PROGRESS_SECONDS = 0.5
WRITE_BACK_BYTES = 32 * MIB
MAX_WARNINGS = 20
CLASHES_FOLDER = "clashes"  # in the output archive
_KINDS = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
}


class Member(NamedTuple):
    host: str
    path: Path
    status: os.stat_result

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.status.st_mode)

    @property
    def size(self) -> int:
        return self.status.st_size if self.kind == stat.S_IFREG else 0


class Artifacts:
    def __init__(self, plan: Plan, workspace: Workspace, spool: Spool) -> None:
        self._plan = plan
        self._workspace = workspace
        self._spool = spool
        self._warnings = 0
        self._clashes: dict[str, Member] = {}
        self._done_bytes = self._total_bytes = 0
        self._began = self._reported = time.monotonic()

    def deliver(self) -> None:
        folders = {host.name: self._workspace.host(host.name) for host in self._plan.hosts}
        archives = {
            "model": self._merge({host: folder.model for host, folder in folders.items()}),
            "output": self._merge({host: folder.output_data for host, folder in folders.items()}),
        }
        archives["output"] = self._clashes | archives["output"]
        self._total_bytes = sum(m.size for members in archives.values() for m in members.values())
        self._spool.record(Packing(0, self._total_bytes, 0))
        for name, members in archives.items():
            if members and self._plan.compress_output:
                self._pack(f"{name}.tar.gz", members)
            elif members:
                self._send_loose(name, members)

    def _merge(self, folders: Mapping[str, Path]) -> dict[str, Member]:
        merged: dict[str, Member] = {}
        for host, root in folders.items():
            # Outside a sandbox nothing stops the job from swapping the folder for a link.
            workspace = self._workspace.path.resolve()
            inside = root.resolve().is_relative_to(workspace) and not root.is_symlink()
            if not inside:
                self._spool.tell(host, f"Warning: {root.name} has become a link, and is left out.")
            unread = [root] if inside and root.is_dir() else []
            while unread:
                for path in sorted(unread.pop().iterdir()):
                    member, name = Member(host, path, path.lstat()), str(path.relative_to(root))
                    if self._add(merged, name, member, root) and member.kind == stat.S_IFDIR:
                        unread.append(path)
        return merged

    def _add(self, merged: dict[str, Member], name: str, member: Member, root: Path) -> bool:
        if member.kind not in _KINDS:
            self._warn(member, "is a socket, pipe or device, and is left out")
            return False
        first = merged.setdefault(name, member)
        if first is not member and not _same(first, member):
            place = self._keep_clash(member)
            kept = (
                f"differs on {first.host} and {member.host}; the artifact has {first.host}'s, and "
                f"{member.host}'s is in the job's output as {place}"
            )
            self._warn(first, f"{kept}. Save on one host only, or put the host's name in the path")
            return False
        if member.kind == stat.S_IFLNK and not self._plan.compress_output:
            self._warn(member, "is a link, which S3 can't hold, and is left out")
        elif member.kind == stat.S_IFLNK:
            target = os.readlink(member.path)
            if not Path(os.path.normpath(member.path.parent / target)).is_relative_to(root):
                self._warn(member, f"is a link to {target}; the link is packed, not that content")
        return True

    def _keep_clash(self, member: Member) -> str:
        """Sets aside what lost its name to another host's file, and returns its new name."""
        ml_root = self._workspace.host(member.host).ml
        folder = Path(CLASHES_FOLDER, member.host)
        unread = [member]
        while unread:
            each = unread.pop()
            if each.kind in _KINDS:
                self._clashes[str(folder / each.path.relative_to(ml_root))] = each
            if each.kind == stat.S_IFDIR:
                unread += (Member(each.host, path, path.lstat()) for path in each.path.iterdir())
        return str(folder / member.path.relative_to(ml_root))

    def _pack(self, name: str, members: Mapping[str, Member]) -> None:
        archive = self._workspace.outbox / name
        try:
            with archive.open("wb") as file:
                self._compress(members, file)
                file.flush()
                os.fsync(file.fileno())  # the event must not outlive the file in a power cut
        except OSError:
            archive.unlink(missing_ok=True)
            raise
        self._spool.record(FileReady(name, self._plan.output / name, artifact=True))

    def _compress(self, members: Mapping[str, Member], file: BinaryIO) -> None:
        threads = min(os.cpu_count() or 1, 8)
        with igzip_threaded.open(file, "wb", compresslevel=1, threads=threads) as compressor:
            sink = cast(IO[bytes], _Sink(compressor, file, self._advance))
            with tarfile.TarFile(fileobj=sink, mode="w", copybufsize=MIB) as tar:
                for member_name, member in members.items():
                    _add_to_tar(tar, member_name, member)

    def _send_loose(self, folder: str, members: Mapping[str, Member]) -> None:
        for number, (name, member) in enumerate(members.items()):
            if member.kind == stat.S_IFREG:
                link = self._workspace.outbox / f"{folder}-{number}"
                link.hardlink_to(member.path)
                link.chmod(0o644)
                key = os.fsencode(name).decode(errors="backslashreplace")
                destination: S3Location = self._plan.output / folder / key
                self._spool.record(FileReady(link.name, destination, artifact=True))
                self._advance(member.size)

    def _advance(self, size: int) -> None:
        self._done_bytes = min(self._done_bytes + size, self._total_bytes)
        now = time.monotonic()
        if now - self._reported >= PROGRESS_SECONDS:
            self._reported = now
            self._spool.record(Packing(self._done_bytes, self._total_bytes, now - self._began))

    def _warn(self, member: Member, problem: str) -> None:
        self._warnings += 1
        path = self._workspace.host(member.host).inside(member.path)
        if self._warnings <= MAX_WARNINGS:
            self._spool.tell(member.host, f"Warning: {path} {problem}.")
        elif self._warnings == MAX_WARNINGS + 1:
            self._spool.tell(member.host, "More warnings about the artifacts aren't shown.")


class _Sink:
    """What tarfile writes to. Counts bytes, and keeps the disk busy while the CPU compresses."""

    def __init__(
        self, compressor: IO[bytes], file: BinaryIO, advance: Callable[[int], None]
    ) -> None:
        self._compressor = compressor
        self._file = file
        self._advance = advance
        self._position = self._written_back = 0

    def tell(self) -> int:
        return self._position

    def write(self, data: bytes) -> None:
        self._compressor.write(data)
        self._position += len(data)
        self._advance(len(data))
        if self._position - self._written_back >= WRITE_BACK_BYTES:
            self._written_back = self._position
            with suppress(AttributeError):  # starts write-back, so the final fsync is short
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _add_to_tar(tar: tarfile.TarFile, name: str, member: Member) -> None:
    header = tarfile.TarInfo(name)
    header.type = _KINDS[member.kind]
    header.mode = stat.S_IMODE(member.status.st_mode)
    header.mtime = int(member.status.st_mtime)
    header.size = member.size
    if member.kind == stat.S_IFLNK:
        header.linkname = os.readlink(member.path)
    if member.kind == stat.S_IFREG:
        with open_regular_file(member.path) as content:
            tar.addfile(header, content)
    else:
        tar.addfile(header)


def _same(one: Member, other: Member) -> bool:
    if (one.kind, one.size) != (other.kind, other.size):
        return False
    if one.kind == stat.S_IFLNK:
        return os.readlink(one.path) == os.readlink(other.path)
    if one.kind == stat.S_IFREG:
        with open_regular_file(one.path) as first, open_regular_file(other.path) as second:
            return all(block == second.read(MIB) for block in iter(lambda: first.read(MIB), b""))
    return True
