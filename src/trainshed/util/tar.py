"""Reads untrusted tar archives within bounds of memory and time."""

import re
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, cast

from trainshed.util.units import MIB, format_size

MAX_HEADER_BYTES = MIB
# Counting ahead reads an archive twice, so it is done only once this many members have been seen.
COUNT_AHEAD_AT = 5_000
_EXTENSIONS = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)
_WITHOUT_CONTENT = (
    tarfile.LNKTYPE,
    tarfile.SYMTYPE,
    tarfile.DIRTYPE,
    tarfile.FIFOTYPE,
    tarfile.CHRTYPE,
    tarfile.BLKTYPE,
)
# Where a header has them.
_SIZE = slice(124, 136)
_TYPE = slice(156, 157)
_EXTENDED_SIZE = re.compile(rb"(?:^|\n)\d+ size=(\d+)\n")


class BoundedMember(tarfile.TarInfo):
    """Bounds a member's name and attributes. Pass it as `tarfile.open(tarinfo=...)`."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's hook for subclasses
        if self.type in _EXTENSIONS and self.size > MAX_HEADER_BYTES:
            # Not a ReadError, which `open` takes for the wrong kind of compression.
            raise tarfile.TarError(
                f"a member's name and attributes are larger than {format_size(MAX_HEADER_BYTES)}"
            )
        return super()._proc_member(archive)  # type: ignore[misc]


def is_archive(path: Path) -> bool:
    """Does what `tarfile.is_tarfile` does, with a bound on the first member's name."""
    try:
        tarfile.open(path, tarinfo=BoundedMember).close()
    except tarfile.TarError:
        return False
    return True


def has_more_members_than(limit: int, tar: tarfile.TarFile, check_stop: Callable[[], None]) -> bool:
    """Counts headers without parsing them, which is many times faster than `tarfile`.

    The answer is no for a damaged archive, so whoever unpacks it must count as well. The
    archive can't be read any further afterwards.
    """
    members, extended_size = 0, None
    stream = cast(IO[bytes], tar.fileobj)
    stream.seek(0)
    while members <= limit:
        if members % 1000 == 0:
            check_stop()
        header = stream.read(tarfile.BLOCKSIZE)
        kind, size = header[_TYPE], _size_in(header)
        if size is None or not header[0] or kind == tarfile.GNUTYPE_SPARSE:
            return False
        padded = size + -size % tarfile.BLOCKSIZE
        if kind in _EXTENSIONS:
            if size > MAX_HEADER_BYTES:
                return False
            extension = stream.read(padded)
            if b" size=" in extension and (match := _EXTENDED_SIZE.search(extension)):
                extended_size = int(match[1][:20])
            continue
        if extended_size is not None:
            padded, extended_size = extended_size + -extended_size % tarfile.BLOCKSIZE, None
        members += 1
        while padded and kind not in _WITHOUT_CONTENT:
            if not (skipped := len(stream.read(min(padded, MIB)))):
                return False
            if padded := padded - skipped:
                check_stop()
    return True


def _size_in(header: bytes) -> int | None:
    """Reads a header's size field. None if this is no header."""
    field = header[_SIZE]
    if len(header) < tarfile.BLOCKSIZE:
        return None
    if field[0] == 0x80:  # GNU tar's binary form, for 8 GiB and more
        return int.from_bytes(field[1:])
    digits = field.strip(b"\0 ") or b"0"
    return None if digits.strip(b"01234567") else int(digits, 8)
