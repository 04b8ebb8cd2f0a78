"""Makes a plain script's own paths lead to the job's channels, and keeps what it saves.

`train --print-launcher` pastes this file and folders.py into a program that runs on AWS, so it can
import nothing else of ours.
"""

import os
import shutil
import stat
import time
from contextlib import suppress

from ..folders import files_below, make_folders, walk_folders


class PathsTooLong(Exception):
    """The script saved files that can't be moved, because their paths are too long."""


class PathMapping:
    """Links the script's inputs, and afterwards finds the files that it has saved."""

    def __init__(self, base: str, inputs: "dict[str, str]", outs: "list[str]", make: bool) -> None:
        self._code = os.path.join(base, "code")
        self._kept = os.path.join(base, "output", "data", "saved")
        self._model = os.path.join(base, "model")
        self._too_deep: list[str] = []
        self.outs = [os.path.join(base, "code", out) for out in outs]
        for path, target in inputs.items():
            with suppress(OSError):  # it is there already, or lies in a system folder
                link = os.path.normpath(os.path.join(base, "code", path))
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(os.path.join(base, target), link)
        for out in self.outs:
            with suppress(OSError):
                os.makedirs(out if make else os.path.dirname(out), exist_ok=True)
        self._data = os.path.join(base, "input", "data")
        self._input_folders = {os.path.join(base, target) for target in inputs.values()}
        self._began = time.time() - 0.01  # the clock of files is coarser
        self._before = self._files()
        self._code_before = self._stamps(self._code)
        self._too_deep_before = set(self._too_deep)
        parents = {os.path.dirname(os.path.normpath(out)) for out in self.outs}
        self._entries_before = {
            parent: set(os.listdir(parent))
            for parent in parents
            if os.access(parent, os.R_OK) and not (parent + "/").startswith(self._code + "/")
        }

    def keep_saved(self) -> None:
        """Makes what was saved at --out the model, and other saved files the job's output."""
        self._keep_model()
        others = self._other_saved_files()
        for path, name in others.items():
            target = os.path.join(self._kept, name)
            with suppress(FileNotFoundError):  # a process that is still running has removed it
                make_folders(os.path.dirname(target))
                shutil.copy2(path, target)
        if others:
            names = sorted(name.partition("/")[2] for name in others.values())
            listed = ", ".join(names[:10] + ["..."] * (len(names) > 10))
            notice = f"[trainshed] Saved outside the model, and kept in output.tar.gz: {listed}"
            print(notice.encode("ascii", "backslashreplace").decode(), flush=True)
        new = sorted(set(self._too_deep) - self._too_deep_before)
        if new:
            raise PathsTooLong(
                f"The script saved files under paths that are too long to move: {new[0][:100]}..."
            )

    def _other_saved_files(self) -> "dict[str, str]":
        """Maps each file saved in the code, in an input or beside --out to its name as output."""
        found = {
            path: "in-source/" + os.path.relpath(path, self._code)
            for path, stamp in self._stamps(self._code).items()
            if self._code_before.get(path) != stamp
        }
        for parent, before in self._entries_before.items():
            now = set(os.listdir(parent)) if os.path.isdir(parent) else set()
            for entry in (os.path.join(parent, name) for name in now - before):
                # Libraries keep their caches in such folders.
                is_cache = parent == "/tmp" or os.path.basename(entry).startswith(".")
                if not (is_cache and os.path.isdir(entry)):
                    for path in self._stamps(entry):
                        found[path] = "beside-out/" + os.path.relpath(path, parent)
        known = set(map(os.path.realpath, found))
        for path in self._saved_in_inputs():
            if os.path.realpath(path) not in known:
                found[path] = "in-input/" + os.path.relpath(path, self._data)
        return found

    def _saved_in_inputs(self) -> "list[str]":
        """Finds new files by their times, since an input may have too many to list beforehand."""
        saved = []
        for root in self._input_folders:
            for folder, files in walk_folders(root):
                if os.path.getmtime(folder) < self._began or "__pycache__" in folder:
                    continue
                for path in (os.path.join(folder, name) for name in files):
                    if os.path.isfile(path) and os.path.getmtime(path) >= self._began:
                        saved.append(path)
        return saved

    def _stamps(self, root: str) -> "dict[str, tuple[int, int]]":
        """Maps each regular file at or below `root` to its size and time of change."""
        paths = [root]
        if not os.path.islink(root):
            paths += files_below(root, self._too_deep)
        stamps = {}
        for path in paths:
            with suppress(FileNotFoundError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    stamps[path] = (status.st_size, status.st_mtime_ns)
        return stamps

    def _keep_model(self) -> None:
        for path, (name, changed) in self._files().items():
            if self._before.get(path) != (name, changed):
                target = os.path.join(self._model, name)
                with suppress(FileNotFoundError):  # another rank has moved it
                    make_folders(os.path.dirname(target))
                    shutil.move(path, target)

    def _files(self) -> "dict[str, tuple[str, int]]":
        names = {out: os.path.basename(out) for out in self.outs if os.path.isfile(out)}
        for out in self.outs:
            paths = files_below(out, self._too_deep)
            names.update((path, os.path.relpath(path, out)) for path in paths)
        return {path: (name, os.lstat(path).st_ctime_ns) for path, name in names.items()}
