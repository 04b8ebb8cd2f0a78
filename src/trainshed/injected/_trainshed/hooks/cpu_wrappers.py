"""Intercepts operators by wrapping them, on PyTorch 1.

That has no lasting TorchFunctionMode. Nor has it the default device, which needs to recognise the
factories and so rules out wrappers on PyTorch 2.
"""

import functools
import importlib
from typing import Any

import torch

from .cpu_calls import TENSOR_METHODS, call_with_options

FACTORIES = (
    *("tensor", "as_tensor", "asarray", "scalar_tensor", "sparse_coo_tensor", "empty_strided"),
    *("zeros", "ones", "empty", "full", "eye", "arange", "range", "linspace", "logspace"),
    *("rand", "randn", "randint", "randperm", "normal", "tril_indices", "triu_indices"),
    *("zeros_like", "ones_like", "empty_like", "full_like"),
    *("rand_like", "randn_like", "randint_like"),
    *("hann_window", "hamming_window", "bartlett_window", "blackman_window", "kaiser_window"),
)
FACTORY_METHODS = ("new_tensor", "new_zeros", "new_ones", "new_empty", "new_full")


class _Factory:
    """Calls a factory with rewritten options, and otherwise passes for it.

    It equals the original, because that is what PyTorch hands to a tensor subclass, which looks it
    up in a table of its own.
    """

    def __init__(self, original: Any) -> None:
        functools.update_wrapper(self, original)
        self._original = original

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_with_options(self._original, args, kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __reduce__(self) -> Any:
        return self._original.__reduce__()


def install() -> None:
    """Replaces the factories, and the methods of Tensor that take a device or a dtype."""
    builtins = importlib.import_module("torch.jit._builtins")
    for name in FACTORIES:
        if hasattr(torch, name):
            setattr(torch, name, _Factory(getattr(torch, name)))
            # TorchScript knows its operators by identity, and would try to compile our wrapper.
            builtins._register_builtin(getattr(torch, name), f"aten::{name}")
    rewriters = {**dict.fromkeys(FACTORY_METHODS, call_with_options), **TENSOR_METHODS}
    for name, rewrite in rewriters.items():
        if hasattr(torch.Tensor, name):
            setattr(torch.Tensor, name, _rewriting(getattr(torch.Tensor, name), rewrite))


def _rewriting(method: Any, rewrite: Any) -> Any:
    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return rewrite(method, args, kwargs)

    call.__module__, call.__qualname__ = "torch", f"Tensor.{method.__name__}"  # for pickle
    return call
