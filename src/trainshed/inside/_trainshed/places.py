"""Makes a plain script's own paths lead to the job's channels, and keeps what it saves."""

import os
import shutil
from contextlib import suppress


class Places:
    def __init__(self, base: str, inputs: "dict[str, str]", outs: "list[str]", make: bool) -> None:
        self._model = os.path.join(base, "model")
        self._outs = [os.path.join(base, "code", out) for out in outs]
        for path, target in inputs.items():
            with suppress(OSError):  # it is there already, or lies in a system folder
                link = os.path.normpath(os.path.join(base, "code", path))
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(os.path.join(base, target), link)
        for out in self._outs:
            with suppress(OSError):
                os.makedirs(out if make else os.path.dirname(out), exist_ok=True)
        self._before = self._files()

    def keep_saved(self) -> None:
        for path, (name, changed) in self._files().items():
            if self._before.get(path) != (name, changed):
                target = os.path.join(self._model, name)
                with suppress(FileNotFoundError):  # another rank has moved it
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    shutil.move(path, target)

    def _files(self) -> "dict[str, tuple[str, int]]":
        names = {out: os.path.basename(out) for out in self._outs if os.path.isfile(out)}
        for out in self._outs:
            for folder, _, files in os.walk(out):
                paths = [] if "__pycache__" in folder else [os.path.join(folder, n) for n in files]
                names.update((path, os.path.relpath(path, out)) for path in paths)
        return {path: (name, os.lstat(path).st_ctime_ns) for path, name in names.items()}
