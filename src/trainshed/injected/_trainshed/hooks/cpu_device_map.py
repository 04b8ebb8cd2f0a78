"""Sends the CUDA devices in the `device_map` of transformers' `from_pretrained` to the CPU."""

import functools
from typing import Any

from .cpu_calls import on_cpu


def adjust(module: Any) -> None:
    """Rewrites the map before transformers reads it and asks CUDA about each of its devices."""
    load = module.PreTrainedModel.from_pretrained.__func__

    @functools.wraps(load)
    def load_on_cpu(*args: Any, **kwargs: Any) -> Any:
        places = kwargs.get("device_map")
        if isinstance(places, dict):
            kwargs["device_map"] = {part: on_cpu(place) for part, place in places.items()}
        elif places is not None:
            kwargs["device_map"] = on_cpu(places)
        return load(*args, **kwargs)

    module.PreTrainedModel.from_pretrained = classmethod(load_on_cpu)
