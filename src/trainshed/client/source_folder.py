"""Chooses the part of a local folder that goes into a job as its code."""

import os
import re
import tarfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import IO

from trainshed.core.errors import UserError
from trainshed.util.text import list_some
from trainshed.util.units import MIB, format_size

MAX_BYTES = 256 * MIB
MAX_FILES = 20_000
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Omitted(Enum):
    """Names why something isn't sent as code. The value is what the user is told."""

    SECRET = "may hold secrets; send one with --input NAME=PATH"
    TOOL_STATE = "version control, caches and tools' settings"
    ENVIRONMENT = "environments"
    INSTALLER = "your environment is used as it is"
    TOO_LARGE = "hidden, and too large for code; send one with --input NAME=PATH"
    UNREADABLE = "unreadable, or not a file or folder"
    IS_INPUT = "an input"
    IS_OUT = "--out, which starts empty"
    BYTECODE = "bytecode"


# Patterns for a whole name, in any letter case.
NEVER_SENT = {
    Omitted.SECRET: (
        r"\.(env([._-].*)?|.*\.env|envrc|flaskenv|netrc|pypirc|npmrc|pgpass|my\.cnf|s3cfg|boto"
        r"|htpasswd|databrickscfg|comet\.config|aws|azure|ssh|gnupg|kube|docker|kaggle|config"
        r"|huggingface|streamlit|.*_history|.*\.pem"
        r"|(.*[._-])?(secret|credential|token|password|passwd|auth|(api)?key)s?([._-].*)?)"
    ),
    Omitted.TOOL_STATE: (
        r"\.(git|hg|svn|bzr|jj|dvc|cache|local|idea|vscode|ipynb_checkpoints|terraform"
        r"|(mypy|pytest|ruff)_cache|trainshed-.*)"
    ),
    Omitted.ENVIRONMENT: r"node_modules|\.(tox|nox|pixi|conda|direnv)",
    Omitted.BYTECODE: r"__pycache__",
}
_NOT_WORTH_SAYING = (Omitted.IS_INPUT, Omitted.BYTECODE)


def why_never_sent(name: str) -> Omitted | None:
    """Returns the reason for which no file or folder of this name is code, if there is one."""
    reasons = (why for why, names in NEVER_SENT.items() if re.fullmatch(names, name, re.IGNORECASE))
    return next(reasons, None)


@dataclass
class SourceFolder:
    """Holds the files to send from a folder and those left out, as paths relative to it."""

    root: Path
    files: list[str] = field(default_factory=list)
    left_out: dict[str, Omitted] = field(default_factory=dict)

    def notes(self) -> list[str]:
        """Names what is left out, with a line for each reason."""
        notes = []
        for reason in Omitted:
            names = [name for name, why in self.left_out.items() if why is reason]
            if names and reason not in _NOT_WORTH_SAYING:
                notes.append(f"Not sent: {list_some(names)} ({reason.value}).")
        return notes

    def pack(
        self, archive: IO[bytes], links: Mapping[str, str], earlier: tarfile.TarFile | None = None
    ) -> list[str]:
        """Writes the code's archive.

        It keeps what `earlier` has at its top and this folder lacks, and returns those names.
        """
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
                if earlier and not (why_never_sent(top) or (self.root / top).exists()):
                    kept[top] = None
                    tar.addfile(member, earlier.extractfile(member) if member.isfile() else None)
        return list(kept)


def survey(root: Path, unwanted: Mapping[Path, Omitted]) -> SourceFolder:
    """Sorts a folder's files into those to send and those to leave out."""
    return _Survey(root, unwanted).run()


class _Survey:
    """Takes the visible files, which must fit the limits, and then each hidden one that fits."""

    def __init__(self, root: Path, unwanted: Mapping[Path, Omitted]) -> None:
        self._source = SourceFolder(root)
        self._unwanted = {path.resolve(): why for path, why in unwanted.items()}
        self._bytes = 0

    def run(self) -> SourceFolder:
        root, hidden, weights = self._source.root, list[Path](), Counter[str]()
        for file in self._files([*root.iterdir()], hidden):
            weights[file.relative_to(root).parts[0]] += file.stat().st_size + MAX_BYTES // MAX_FILES
            if not self._add(file):
                raise UserError(
                    f"{root} holds more than {format_size(MAX_BYTES)} or {MAX_FILES:,} files, "
                    f"mostly in {weights.most_common(1)[0][0]}, which is too much for code. Pass "
                    "data with --input, or name a smaller folder with --source."
                )
        for path in sorted(hidden, key=Path.is_dir):
            files_before, bytes_before = len(self._source.files), self._bytes
            if not all(map(self._add, self._files([path], None))):
                del self._source.files[files_before:]
                self._bytes = bytes_before
                self._source.left_out[str(path.relative_to(root))] = Omitted.TOO_LARGE
        return self._source

    def _add(self, file: Path) -> bool:
        """Adds a file, and says whether the code is still within the limits."""
        self._source.files.append(str(file.relative_to(self._source.root)))
        self._bytes += file.stat().st_size
        return self._bytes <= MAX_BYTES and len(self._source.files) <= MAX_FILES

    def _files(self, paths: list[Path], hidden: list[Path] | None) -> Iterator[Path]:
        """Yields the files to send. If `hidden` is given, hidden paths are put there instead."""
        unread = sorted(paths, reverse=True)
        while unread:
            path = unread.pop()
            if why := self._why_omitted(path):
                self._source.left_out[str(path.relative_to(self._source.root))] = why
            elif hidden is not None and path.name.startswith("."):
                hidden.append(path)
            elif path.is_dir():
                unread += sorted(path.iterdir(), reverse=True)
            else:
                yield path

    def _why_omitted(self, path: Path) -> Omitted | None:
        if not os.access(path, os.R_OK):
            return Omitted.UNREADABLE
        if why := self._unwanted.get(path.resolve()):
            return why
        if path.is_dir() and any((path / mark).exists() for mark in _ENVIRONMENT_MARKS):
            return Omitted.ENVIRONMENT
        if why := why_never_sent(path.name):
            return why
        if path.name.startswith(".") and path.parent.resolve() == Path.home().resolve():
            return Omitted.SECRET  # every program keeps its sign-ins there
        if path.is_file() or (path.is_dir() and not _leads_back_up(path)):
            return None
        return Omitted.UNREADABLE


def _leads_back_up(folder: Path) -> bool:
    target = folder.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in folder.parents)
