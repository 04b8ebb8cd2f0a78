"""Reading a tar archive that somebody else made."""

import tarfile
from pathlib import Path
from typing import Any

from trainshed.model.units import MIB, format_size

MAX_HEADER_BYTES = MIB
_EXTENSIONS = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)


class BoundedMember(tarfile.TarInfo):
    """For `tarfile.open(tarinfo=...)`, which otherwise reads a name of any size into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's hook for subclasses
        if self.type in _EXTENSIONS and self.size > MAX_HEADER_BYTES:
            # Not a ReadError, which `open` takes for the wrong kind of compression.
            raise tarfile.TarError(
                f"a member's name and attributes are larger than {format_size(MAX_HEADER_BYTES)}"
            )
        return super()._proc_member(archive)  # type: ignore[misc]


def is_archive(path: Path) -> bool:
    """`tarfile.is_tarfile`, which reads the first member's name, with the bound."""
    try:
        tarfile.open(path, tarinfo=BoundedMember).close()
    except tarfile.TarError:
        return False
    return True
