"""Lets PyTorch code that was written for a GPU run on the CPU, in float32.

It may change a program's device and precision, and nothing else: what it can't rewrite must fail
with an error. Operators are intercepted by cpu_mode.py or cpu_wrappers.py, and rewritten by
cpu_calls.py. This file covers what isn't an operator.
"""

import functools
import inspect
from typing import Any

import torch

from . import cpu_batch_norm
from .cpu_calls import (
    NARROW_CLASSES,
    USES_MODE,
    on_cpu,
    tensor_type_on_cpu,
    widened,
    widened_tensor,
)

TENSOR_TYPES = ("Float", "Double", "Byte", "Char", "Short", "Int", "Long", "Bool")
CUDA_ANSWERS = {
    **dict.fromkeys(("set_device", "synchronize", "reset_peak_memory_stats")),
    **dict.fromkeys(("reset_max_memory_allocated", "reset_max_memory_cached")),
    **dict.fromkeys(("memory_allocated", "max_memory_allocated", "current_device"), 0),
    **dict.fromkeys(("memory_reserved", "max_memory_reserved"), 0),
    "get_device_name": "CPU",
    "is_bf16_supported": False,
}


def adjust(module: Any) -> None:
    """Switches the fallback on for the rest of the process's life."""
    if USES_MODE:
        from .cpu_mode import install
    else:
        from .cpu_wrappers import install

    install()
    _answer_for_cuda()
    _load_on_cpu()
    _widen_defaults_and_parameters()
    _switch_autocast_off()
    _drop_devices_of_data_parallel()
    cpu_batch_norm.install()


def _answer_for_cuda() -> None:
    for name in TENSOR_TYPES:
        setattr(torch.cuda, f"{name}Tensor", getattr(torch, f"{name}Tensor"))
    for name in NARROW_CLASSES:
        setattr(torch.cuda, name, torch.FloatTensor)
    for name, answer in CUDA_ANSWERS.items():
        setattr(torch.cuda, name, _answering(answer))
    torch.cuda.device.__init__ = _answering(None)
    torch.cuda.device.__enter__ = torch.cuda.device.__exit__ = _answering(None)


def _answering(answer: object) -> Any:
    return lambda *args, **kwargs: answer


def _load_on_cpu() -> None:
    """Covers the devices that saved tensors and `map_location` name."""

    def restore(storage: Any, location: str) -> Any:
        return storage if location.startswith("cuda") else None

    torch.serialization.register_package(0, lambda storage: None, restore)
    for name in ("_StorageBase", "TypedStorage", "_TypedStorage"):
        if hasattr(torch.storage, name):
            getattr(torch.storage, name).cuda = lambda self, *args, **kwargs: self
    torch.jit.load = _rewriting(torch.jit.load, map_location=on_cpu)


def _widen_defaults_and_parameters() -> None:
    """Makes every model float32, whether it is built in 16 bits or read from a file with 16."""
    set_dtype, set_type = torch._C._set_default_dtype, torch._C._set_default_tensor_type
    torch._C._set_default_dtype = lambda dtype: set_dtype(widened(dtype))
    torch._C._set_default_tensor_type = lambda kind: set_type(tensor_type_on_cpu(kind))
    create = torch.nn.Parameter.__new__

    @functools.wraps(create)
    def create_widened(cls: type, data: Any = None, requires_grad: bool = True) -> Any:
        return create(
            cls, widened_tensor(data) if type(data) is torch.Tensor else data, requires_grad
        )

    torch.nn.Parameter.__new__ = staticmethod(create_widened)


def _switch_autocast_off() -> None:
    """Covers the CPU's autocast, which libraries turn to. CUDA's switches itself off."""
    if hasattr(torch, "autocast"):
        torch.autocast.__init__ = _rewriting(torch.autocast.__init__, enabled=_answering(False))


def _drop_devices_of_data_parallel() -> None:
    parallel, nothing = torch.nn.parallel.DistributedDataParallel, _answering(None)
    parallel.__init__ = _rewriting(parallel.__init__, device_ids=nothing, output_device=nothing)


def _rewriting(function: Any, **rewriters: Any) -> Any:
    """Wraps a function, so that each named argument, or its default, goes through a rewriter."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        for name, rewrite in rewriters.items():
            bound.arguments[name] = rewrite(bound.arguments[name])
        return function(*bound.args, **bound.kwargs)

    return call
