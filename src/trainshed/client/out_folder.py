"""Brings what a `trainshed train` job saved back to the user's folders."""

import hashlib
import json
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from trainshed.client.source_folder import SourceFolder, why_never_sent
from trainshed.client.transfers import Transfers
from trainshed.core.errors import UserError
from trainshed.core.spec import S3Location
from trainshed.store.layout import Home
from trainshed.util.file_trees import make_folders, remove_tree, walk_path
from trainshed.util.text import list_some
from trainshed.util.units import count

# The folders of output.tar.gz where the launcher (places.py) keeps the script's other files.
_SAVED = "saved"
_IN_SOURCE = "in-source"
_BESIDE_OUT = "beside-out"
_IN_INPUT = "in-input"


class OutFolder:
    """Replaces the model at `--out`, and puts the script's other files where it saved them.

    A record in the data folder lists each file that was put there. Only a file in that record,
    and unchanged since, is ever deleted.
    """

    def __init__(
        self, out: Path, code: SourceFolder, inputs: Mapping[str, Path], home: Home
    ) -> None:
        self.results: list[str] = []
        self.warnings: list[str] = []
        self._as_typed = out
        self._out = out.resolve()
        self._source = code.root.resolve()
        self._given = {self._source / name for name in code.files}
        self._given |= {path.resolve() for path in inputs.values()}
        # Where the files in each folder of the job's output were saved.
        self._origins = {f"{_IN_INPUT}/{name}": path.resolve() for name, path in inputs.items()}
        self._origins[_IN_SOURCE] = self._source
        self._origins[_BESIDE_OUT] = Path(os.path.abspath(out)).parent.resolve()
        digest = hashlib.sha256(os.fsencode(self._out)).hexdigest()
        self._record = home.client / "out-folders" / f"{digest}.json"
        self._ours: dict[Path, list[int]] = {}
        with suppress(FileNotFoundError, ValueError):
            recorded = json.loads(self._record.read_text())
            self._ours = {Path(path): stamp for path, stamp in recorded.items()}

    def receive(self, job: str, model: S3Location, transfers: Transfers) -> None:
        """Downloads the job's archives in full, and only then changes the user's folders."""
        output = S3Location(model.bucket, model.key.rpartition("/")[0]) / "output.tar.gz"
        nearest = next(path for path in (self._out, *self._out.parents) if path.is_dir())
        try:
            with ExitStack() as cleanup:
                scratch = Path(tempfile.mkdtemp(prefix=".trainshed-", dir=nearest))
                cleanup.callback(remove_tree, scratch)
                transfers.unpack(model, scratch / "model")
                transfers.unpack(output, scratch, prefix=f"{_SAVED}/")
                placed = self._place_model(scratch / "model")
                self._place_other_files(scratch / _SAVED, job, output)
        except (tarfile.TarError, OSError) as error:
            raise UserError(f"Can't unpack {model} into {self._as_typed}: {error}") from error
        finally:
            self._save_record()
        if placed:
            self._name_files_of_others(placed)

    def _place_model(self, unpacked: Path) -> set[Path]:
        """Moves the model to `--out`, in place of the last one. Returns its files."""
        names = [file.relative_to(unpacked) for file in _files_in(unpacked)]
        if not any(_has_content(unpacked / name) for name in names):
            self.warnings.append(f"The script saved no model, so {self._as_typed} is as it was.")
            return set()
        is_a_file = self._out.is_file() or (self._out.suffix and not self._out.is_dir())
        is_itself = is_a_file and names == [Path(self._as_typed.name)]
        targets = {name: self._out if is_itself else self._out / name for name in names}
        removed = self._remove_last_model(keep=set(targets.values()))
        for name, target in targets.items():
            self._move(unpacked / name, target)
        for entry in [] if is_itself else walk_path(unpacked):
            is_folder = stat.S_ISDIR(entry.status.st_mode)
            if is_folder and not os.listdir(unpacked / entry.path):  # it may have been saved empty
                self._make_folder(self._out / entry.path)
        self.results.append(f"The model is in {self._as_typed}: {count(len(names), 'file')}.")
        if removed:
            self.results.append(f"Removed what was left of the last model: {_listed(removed)}.")
        return set(targets.values())

    def _remove_last_model(self, keep: set[Path]) -> list[Path]:
        """Spares a file that this job was given as code or input, since it may be needed again."""
        stale = [
            path
            for path in self._ours
            if path.is_relative_to(self._out)
            and path not in keep
            and self._is_ours(path)
            and self._given.isdisjoint([path, *path.parents])
        ]
        for path in stale:
            path.unlink()
            with suppress(OSError):  # it isn't empty
                for folder in path.relative_to(self._out).parents[:-1]:
                    (self._out / folder).rmdir()
        return stale

    def _place_other_files(self, unpacked: Path, job: str, archive: S3Location) -> None:
        placed = []
        for part, root in self._origins.items():
            for file in _files_in(unpacked / part):
                name = file.relative_to(unpacked / part)
                if file.is_symlink() or any(map(why_never_sent, name.parts)):
                    continue
                wanted = target = (root / name).parent.resolve() / name.name
                if os.path.lexists(wanted) and not self._is_ours(wanted):
                    target = wanted.with_stem(f"{wanted.stem}.{job}")
                try:
                    if target != wanted and os.path.lexists(target):
                        raise FileExistsError(f"{_listed([target])} exists")
                    self._move(file, target)
                except OSError as error:
                    self.warnings.append(f"{name} is only in {archive}: {error}.")
                    continue
                placed.append(target)
                if target != wanted:
                    self.warnings.append(
                        f"Your own {_listed([wanted])} is unchanged. The script's is "
                        f"{_listed([target])}."
                    )
        if placed:
            self.results.append(f"The script also saved {_listed(placed)}.")

    def _name_files_of_others(self, placed: set[Path]) -> None:
        if self._source.is_relative_to(self._out):  # of course it has other files
            present = [path for path in self._given if self._is_ours(path)]
        else:
            present = list(_files_in(self._out))
        if others := [path for path in present if path not in placed]:
            self.warnings.append(
                f"{self._as_typed} also holds files that this job didn't save: {_listed(others)}."
            )

    def _move(self, file: Path, target: Path) -> None:
        self._make_folder(target.parent)
        if target.is_dir() and not target.is_symlink():
            raise IsADirectoryError(f"{_listed([target])} is a folder")
        if target.is_symlink():
            target.unlink()
        shutil.move(file, target)
        self._ours[target] = _stamp(target)

    def _make_folder(self, folder: Path) -> None:
        if folder.resolve() != folder:
            raise NotADirectoryError(f"{_listed([folder])} leads through a link")
        make_folders(folder)

    def _is_ours(self, path: Path) -> bool:
        return path in self._ours and os.path.lexists(path) and _stamp(path) == self._ours[path]

    def _save_record(self) -> None:
        ours = {str(path): stamp for path, stamp in self._ours.items() if self._is_ours(path)}
        self._record.parent.mkdir(parents=True, exist_ok=True)
        self._record.write_text(json.dumps(ours))


def _files_in(root: Path) -> Iterator[Path]:
    """Yields the files and links in a folder, at any depth."""
    return (root / each.path for each in walk_path(root) if not stat.S_ISDIR(each.status.st_mode))


def _has_content(file: Path) -> bool:
    """Says whether a file can be part of a model. Links and empty files alone make none."""
    return not file.is_symlink() and file.stat().st_size > 0


def _stamp(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _listed(paths: Iterable[Path]) -> str:
    return list_some(sorted(os.path.relpath(path) for path in paths))
