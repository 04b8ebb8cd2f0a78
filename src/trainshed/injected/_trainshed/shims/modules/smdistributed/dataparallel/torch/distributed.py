"""The library's own copy of torch.distributed, which it had before version 1.4."""

import os
import sys
from typing import Any

import torch.distributed


class NoLauncherError(RuntimeError):
    """The script wasn't started by a launcher. Diagnosis knows this error by its name."""


def init_process_group(*args: Any, **kwargs: Any) -> None:
    """Joins the process group unless it is joined already. Any arguments are ignored."""
    if "RANK" not in os.environ:
        raise NoLauncherError(
            "smdistributed.dataparallel needs its launcher. Give the estimator "
            'distribution={"smdistributed": {"dataparallel": {"enabled": True}}}'
        )
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("smddp")


def get_local_rank() -> int:
    return int(os.environ["LOCAL_RANK"])


def get_local_size() -> int:
    return int(os.environ["LOCAL_WORLD_SIZE"])


class _Module(type(sys)):  # type: ignore[misc]
    """Forwards other names to torch.distributed. Python 3.6 has no module-level __getattr__."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(torch.distributed, name)


sys.modules[__name__].__class__ = _Module
