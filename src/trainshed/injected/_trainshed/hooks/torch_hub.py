"""Lets one host at a time unpack a repository into torch.hub's folder, which hosts share here."""

import fcntl
import functools
import os
from typing import Any


def adjust(module: Any) -> None:
    """Has torch.hub hold a file lock while it fetches a repository."""
    fetch = getattr(module, "_get_cache_or_reload", None)
    if fetch is None:
        return

    @functools.wraps(fetch)
    def fetch_in_turn(*args: Any, **kwargs: Any) -> Any:
        folder = module.get_dir() if hasattr(module, "get_dir") else module._get_torch_home()
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, ".lock"), "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return fetch(*args, **kwargs)

    module._get_cache_or_reload = fetch_in_turn
