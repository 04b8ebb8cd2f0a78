"""Keeps torch.compile working under the CPU fallback's mode."""

import functools
from typing import Any

import torch

from .cpu_calls import USES_MODE


def adjust(module: Any) -> None:
    """Adjusts Dynamo or Inductor's pattern matcher, whichever has just been imported."""
    if not USES_MODE:  # PyTorch 1.13 has both modules too
        return
    if module.__name__ == "torch._dynamo":
        from .cpu_mode import OVERRIDE_CHECKS

        # Dynamo then treats our override checks as it treats the ones that they replace.
        for name in OVERRIDE_CHECKS:
            module.allow_in_graph(getattr(torch.overrides, name))
    elif hasattr(module, "init_once_fakemode"):
        register_once = module.init_once_fakemode
        module.init_once_fakemode = lambda register: register_once(_without_modes(register))


def _without_modes(register: Any) -> Any:
    """Lets Inductor trace its 16-bit patterns in 16 bits. In float32 they would be duplicates."""

    @functools.wraps(register)
    def call(*args: Any, **kwargs: Any) -> Any:
        count = torch._C._len_torch_function_stack()
        modes = [torch._C._pop_torch_function_stack() for _ in range(count)]
        try:
            return register(*args, **kwargs)
        finally:
            for mode in reversed(modes):
                torch._C._push_on_torch_function_stack(mode)

    return call
