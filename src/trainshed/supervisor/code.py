"""Unpacks the user's source archive, and nowhere but in the code folder."""

import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from trainshed.model.archives import BoundedMember, is_archive
from trainshed.model.errors import UserError
from trainshed.model.units import format_size

MAX_MEMBERS = 1_000_000


def unpack_code(archive: Path, folder: Path, max_bytes: int) -> None:
    """Links are kept as links, and no member may be written through one."""
    try:
        with tarfile.open(archive, tarinfo=BoundedMember) as tar:
            total = 0
            for count, member in enumerate(tar, start=1):
                total += member.size
                if total > max_bytes or count > MAX_MEMBERS:
                    raise UserError(
                        f"The source archive unpacks to more than {format_size(max_bytes)} or "
                        f"{MAX_MEMBERS:,} files. Pass data as a channel, not in source_dir."
                    )
                _unpack_member(tar, member, folder)
    except (tarfile.TarError, EOFError, zlib.error, KeyError) as error:
        raise UserError(
            "sagemaker_submit_directory must name a .tar.gz file, and this one can't be read as "
            f"one: {str(error).splitlines()[0].rstrip(':')}"
        ) from error


def _unpack_member(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    path = _place(member.name, folder)
    if path.is_symlink():
        path.unlink()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.isdir():
            path.mkdir(exist_ok=True)
        elif member.issym():
            path.symlink_to(member.linkname)
        elif member.islnk():
            shutil.copy2(_place(member.linkname, folder), path, follow_symlinks=False)
        elif content := tar.extractfile(member):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(member.mode & 0o755 | 0o600)
            os.utime(path, (member.mtime, member.mtime))
    except (FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise UserError(
            f"The source archive's member {member.name!r} can't be unpacked: {error.strerror}"
        ) from error


def _place(name: str, folder: Path) -> Path:
    relative = PurePosixPath(name)
    through_link = any((folder / parent).is_symlink() for parent in relative.parents)
    if relative.is_absolute() or ".." in relative.parts or through_link:
        raise UserError(f"The source archive's member {name!r} would land outside /opt/ml/code.")
    return folder / relative


def unpack_model(channel: Path, folder: Path, max_bytes: int) -> None:
    """A key is also a prefix of longer ones, which come into the channel beside it."""
    archive = min(channel.iterdir(), key=lambda path: len(path.name))
    if not (archive.is_file() and is_archive(archive)):
        raise UserError(
            f"The model data, {archive.name}, isn't a .tar.gz file. Pack it with: tar czf "
            "model.tar.gz -C FOLDER ."
        )
    try:
        unpack_code(archive, folder, max_bytes)
    except UserError as error:
        raise UserError(f"The model data can't be unpacked: {error.__cause__ or error}") from error
