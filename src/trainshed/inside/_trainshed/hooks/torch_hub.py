"""Hosts share torch.hub's folder here, so only one at a time may unpack a repository into it."""

import fcntl
import functools
import os
from typing import Any


def adjust(module: Any) -> None:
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
