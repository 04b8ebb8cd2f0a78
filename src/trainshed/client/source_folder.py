"""The part of a local folder that goes into a job as its code."""

import os
import tarfile
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from trainshed.model.errors import UserError
from trainshed.model.units import MIB, format_size

MAX_BYTES, MAX_FILES = 256 * MIB, 20_000
NEVER_CODE = ("__pycache__", "node_modules")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


@dataclass
class SourceFolder:
    root: Path
    files: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # besides hidden ones and NEVER_CODE

    def pack(
        self, archive: IO[bytes], links: Mapping[str, str], earlier: tarfile.TarFile | None = None
    ) -> list[str]:
        """What `earlier` has at its top, and this folder lacks, is kept. Returns those names."""
        kept: dict[str, None] = {}
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1, dereference=True) as tar:
            for name in self.files:
                tar.add(self.root / name, name)
            for name, target in links.items():
                link = tarfile.TarInfo(name)
                link.type, link.linkname = tarfile.SYMTYPE, target
                tar.addfile(link)
            for member in earlier or ():
                top = os.path.normpath(member.name).partition("/")[0]
                if earlier and not (
                    top.startswith(".") or top in NEVER_CODE or (self.root / top).exists()
                ):
                    kept[top] = None
                    tar.addfile(member, earlier.extractfile(member) if member.isfile() else None)
        return list(kept)


def survey(root: Path, unwanted: Collection[Path]) -> SourceFolder:
    """Hidden files and Python environments are never code."""
    source, sizes, total = SourceFolder(root), Counter[str](), 0
    unwanted = {path.resolve() for path in unwanted}
    for folder, folders, files in os.walk(root, followlinks=True):
        names, folders[:] = sorted([*folders, *files]), []
        for name in names:
            path = Path(folder, name)
            relative = str(path.relative_to(root))
            if name.startswith(".") or name in NEVER_CODE:
                continue
            if path.resolve() in unwanted or not (path.is_file() or _is_plain_folder(path)):
                source.left_out.append(relative)
            elif path.is_dir():
                folders.append(name)
            else:
                source.files.append(relative)
                size = path.stat().st_size
                sizes[relative.partition("/")[0]] += size + MAX_BYTES // MAX_FILES
                if (total := total + size) > MAX_BYTES or len(source.files) > MAX_FILES:
                    raise UserError(
                        f"{root} holds more than {format_size(MAX_BYTES)} or {MAX_FILES:,} files, "
                        f"mostly in {sizes.most_common(1)[0][0]}, which is too much for code. Pass "
                        "data with --input, or name a smaller folder with --source."
                    )
    return source


def _is_plain_folder(path: Path) -> bool:
    is_environment = any((path / mark).exists() for mark in _ENVIRONMENT_MARKS)
    circles = any(
        path.resolve() in (above := parent.resolve(), *above.parents) for parent in path.parents
    )
    return path.is_dir() and not (is_environment or circles)
