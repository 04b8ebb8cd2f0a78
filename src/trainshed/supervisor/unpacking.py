"""Unpacks archives that others made, and nowhere but in their folder."""

import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from trainshed.model.archives import BoundedMember, is_archive
from trainshed.model.errors import UserError
from trainshed.model.findings import Cause
from trainshed.model.units import format_size

MAX_MEMBERS = 1_000_000
_SOURCE_FIX = "Give source_dir as a folder, or as a .tar.gz with the script at its top."


class Unreadable(UserError):
    pass


class TooLarge(UserError):
    pass


class _Outside(Exception):
    pass


def unpack_code(archive: Path, folder: Path, max_bytes: int) -> None:
    try:
        unpack(archive, folder, max_bytes, "The source archive", "/opt/ml/code")
    except TooLarge as error:
        raise UserError(str(error), fix="Pass data as a channel, not in source_dir.") from None
    except Unreadable as error:
        raise UserError(
            "sagemaker_submit_directory must name a .tar.gz file, and this one can't be read as "
            f"one: {_first_line(error.__cause__)}",
            fix=_SOURCE_FIX,
            cause=Cause.ENTRY_POINT_INVALID,
        ) from None
    except UserError as error:
        raise UserError(str(error), fix=_SOURCE_FIX, cause=Cause.ENTRY_POINT_INVALID) from None


def unpack_model(channel: Path, folder: Path, max_bytes: int) -> None:
    """A key is also a prefix of longer ones, which come into the channel beside it."""
    archive = min(channel.iterdir(), key=lambda path: len(path.name))
    if not (archive.is_file() and is_archive(archive)):
        raise UserError(
            f"The model data, {archive.name}, isn't a .tar.gz file",
            fix="Pack it with: tar czf model.tar.gz -C FOLDER .",
        )
    unpack(archive, folder, max_bytes, "The model data", "/opt/ml/model")


def unpack(
    archive: Path, folder: Path, max_bytes: int, what: str, seen_as: str = "its folder"
) -> None:
    """Links are kept as links, and no member may be written through one."""
    total = 0
    try:
        with tarfile.open(archive, tarinfo=BoundedMember) as tar:
            for count, member in enumerate(iter(tar.next, None), start=1):
                tar.members.clear()  # type: ignore[attr-defined]  # or it keeps them all
                total += member.size
                if total > max_bytes or count > MAX_MEMBERS:
                    limit = f"{format_size(max_bytes)} or {MAX_MEMBERS:,} files"
                    raise TooLarge(f"{what} unpacks to more than {limit}.")
                unpack_member(tar, member, folder, what, seen_as)
    except (tarfile.TarError, EOFError, zlib.error, KeyError) as error:
        raise Unreadable(f"{what} can't be unpacked: {_first_line(error)}") from error


def unpack_member(
    tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path, what: str, seen_as: str
) -> None:
    """Not with tarfile's filters, which Debian 12's Python 3.11.2 lacks."""
    try:
        path = _place(member.name, folder)
        if path.is_symlink():
            path.unlink()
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
    except _Outside as error:
        raise UserError(
            f"{what}'s member {error.args[0]!r} would land outside {seen_as}."
        ) from None
    except (FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise UserError(
            f"{what}'s member {member.name!r} can't be unpacked: {error.strerror}"
        ) from error


def _place(name: str, folder: Path) -> Path:
    relative = PurePosixPath(name)
    through_link = any((folder / parent).is_symlink() for parent in relative.parents)
    if relative.is_absolute() or ".." in relative.parts or through_link:
        raise _Outside(name)
    return folder / relative


def _first_line(error: object) -> str:
    return str(error).partition("\n")[0].rstrip(":")
