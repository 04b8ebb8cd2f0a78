"""Makes public torch-xla look like the build in AWS's Training Compiler images."""

import functools
import importlib
import os
from typing import Any

from . import SHIMS


def adjust(module: Any) -> None:
    """Adds our `xla_spawn` to torch_xla, and lets `mesh_reduce` concatenate scalars."""
    if module.__name__ == "torch_xla":
        # So that `python -m torch_xla.distributed.xla_spawn` finds ours.
        importlib.import_module("torch_xla.distributed").__path__.append(os.path.join(SHIMS, "xla"))
        return
    mesh_reduce = module.mesh_reduce

    @functools.wraps(mesh_reduce)
    def reduce_anything(tag: str, data: Any, reduce_fn: Any) -> Any:
        """Gives a scalar one dimension, since old transformers concatenates scalars."""
        if reduce_fn is module.torch.cat and data.dim() == 0:
            data = data[None]
        return mesh_reduce(tag, data, reduce_fn)

    module.mesh_reduce = reduce_anything
