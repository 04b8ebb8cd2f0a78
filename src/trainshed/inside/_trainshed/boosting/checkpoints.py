"""Checkpoints under the names that AWS gives them: xgboost-checkpoint.ROUND, counted from 0."""

import os
import re

KEPT = 5
_NAME = "xgboost-checkpoint"


def latest(folder: "str | None") -> "tuple[str | None, int]":
    """Its path, and the number of rounds in it."""
    rounds = _rounds(folder) if folder else []
    return (f"{folder}/{_NAME}.{rounds[-1]}", rounds[-1] + 1) if rounds else (None, 0)


def save(folder: str, round_: int, model: bytes, kept: int = KEPT) -> None:
    write_whole(f"{folder}/{_NAME}.{round_}", model)
    for old in _rounds(folder)[:-kept]:
        os.remove(f"{folder}/{_NAME}.{old}")


def write_whole(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = os.path.join(os.path.dirname(path), ".partial")
    with open(partial, "wb") as file:
        file.write(content)
        file.flush()
        os.replace(partial, path)  # while it is open, so that the uploader passes over it


def _rounds(folder: str) -> "list[int]":
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(int(name.rpartition(".")[2]) for name in names if _is_checkpoint(name))


def _is_checkpoint(name: str) -> bool:
    return bool(re.fullmatch(rf"{_NAME}\.(0|[1-9][0-9]*)", name))
