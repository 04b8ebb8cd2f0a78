"""Checkpoints under the names that AWS gives them: xgboost-checkpoint.ROUND, counted from 0."""

import os
import re

KEPT = 5
_NAME = "xgboost-checkpoint"


def latest(folder: "str | None") -> "tuple[str | None, int]":
    """Returns the newest checkpoint's path and its number of rounds, or (None, 0)."""
    rounds = _rounds(folder) if folder else []
    return (f"{folder}/{_NAME}.{rounds[-1]}", rounds[-1] + 1) if rounds else (None, 0)


def save(folder: str, round_: int, model: bytes, kept: int = KEPT) -> None:
    """Writes a round's checkpoint, and deletes all but the newest `kept`."""
    write_atomically(f"{folder}/{_NAME}.{round_}", model)
    for old in _rounds(folder)[:-kept]:
        os.remove(f"{folder}/{_NAME}.{old}")


def write_atomically(path: str, content: bytes) -> None:
    """Writes a file under a temporary name and renames it, so it is never seen half written."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = os.path.join(os.path.dirname(path), ".partial")
    with open(partial, "wb") as file:
        file.write(content)
        file.flush()
        # Rename it while it is open, so that the uploader never takes the temporary file.
        os.replace(partial, path)


def _rounds(folder: str) -> "list[int]":
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(int(name.rpartition(".")[2]) for name in names if _is_checkpoint(name))


def _is_checkpoint(name: str) -> bool:
    return bool(re.fullmatch(rf"{_NAME}\.(0|[1-9][0-9]*)", name))
