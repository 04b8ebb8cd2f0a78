"""The built-in algorithm's checkpoints, for scripts that call xgboost.train."""

from importlib import import_module

from ...xgboost_algorithm import checkpoints
from ...xgboost_algorithm.reporting import info
from .xgboost_callbacks import EachRound

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["load_checkpoint", "save_checkpoint", "train"]


class _Saving(EachRound):
    """Saves a checkpoint after each round."""

    def __init__(self, folder: str, start: int, kept: int) -> None:
        self._folder = folder
        self._round = start
        self._kept = kept

    def after_round(self, booster: "Any") -> None:
        checkpoints.save(self._folder, self._round, booster.save_raw(), self._kept)
        self._round += 1


def load_checkpoint(checkpoint_dir: "str | None", max_try: int = 5) -> "tuple[str | None, int]":
    return checkpoints.latest(checkpoint_dir)


def save_checkpoint(
    checkpoint_dir: str, start_iteration: int = 0, max_to_keep: int = checkpoints.KEPT, **_: object
) -> EachRound:
    return _Saving(checkpoint_dir, start_iteration, max_to_keep)


def train(train_args: "dict[str, Any]", checkpoint_dir: str) -> "Any":
    """Calls xgboost.train for the rounds that the newest checkpoint lacks, saving new ones."""
    path, done = load_checkpoint(checkpoint_dir)
    if path:
        info(f"Checkpoint loaded from {path}")
        info(f"Resuming from iteration {done}")
    arguments = {
        **train_args,
        "xgb_model": path or train_args.get("xgb_model"),
        "num_boost_round": max(train_args.get("num_boost_round", 10) - done, 0),
        "callbacks": [*(train_args.get("callbacks") or ()), save_checkpoint(checkpoint_dir, done)],
    }
    return import_module("xgboost").train(**arguments)
