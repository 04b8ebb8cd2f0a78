"""A host's files as the traced program would find them, as far as that can be told."""

from collections.abc import Mapping
from posixpath import join, normpath

from trainshed.model.spec import DATA_ROOT
from trainshed.preflight.files import FileTree
from trainshed.preflight.interpreter.values import UNKNOWN_PART


class Disk:
    def __init__(self, trees: Mapping[str, FileTree | None]) -> None:
        """By the folder that each is in. None is a folder whose contents we can't list."""
        self._trees = trees
        self._written: set[str] = set()  # how the paths start that the program may have made

    def mark_written(self, path: str) -> None:
        self._written.add(path.partition(UNKNOWN_PART)[0])

    def locate(self, path: str) -> tuple[FileTree | None, str]:
        for root, tree in self._trees.items():
            if f"{path}/".startswith(f"{root}/"):
                return tree, path[len(root) + 1 :]
        return None, path

    def read(self, path: str) -> bytes | None:
        """None unless it is still as it was shipped."""
        tree, inner = self.locate(path)
        return tree.read(inner) if tree and path not in self._written else None

    def was_shipped(self, path: str) -> bool:
        tree, inner = self.locate(path)
        return bool(tree and tree.exists(inner))

    def is_folder(self, path: str) -> bool:
        tree, inner = self.locate(path)
        return bool(tree and inner in tree.folders)

    def exists(self, path: str) -> bool | None:
        if UNKNOWN_PART in path:
            folder = path.partition(UNKNOWN_PART)[0].rpartition("/")[0]
            return False if self.exists(folder) is False else None
        if any(path.startswith(start) or start.startswith(f"{path}/") for start in self._written):
            return None
        tree, inner = self.locate(path)
        if tree:
            return tree.exists(inner)
        in_a_channel = any(f"{path}/".startswith(f"{root}/") for root in self._trees)
        return False if path.startswith(f"{DATA_ROOT}/") and not in_a_channel else None


def absolute(path: str, cwd: str) -> str:
    if path.startswith((UNKNOWN_PART, "~", "$")) or "://" in path:
        return UNKNOWN_PART
    start, hole, rest = join(cwd, path).partition(UNKNOWN_PART)
    folder, slash, name = start.rpartition("/")
    return (
        normpath(start) if not hole else (folder and normpath(folder)) + slash + name + hole + rest
    )
