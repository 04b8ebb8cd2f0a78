"""Intercepts operators with a TorchFunctionMode, on PyTorch 2.0 and later.

A mode leaves every operator's identity alone, which `torch.device("meta")`, tensor subclasses,
TorchScript and torch.compile rely on. But it belongs to one thread, and PyTorch's Python code takes
other paths while there is one. Most of this file makes up for those two things.
"""

import functools
import sys
import threading
from contextlib import ExitStack
from typing import Any

import torch
from torch.utils._device import DeviceContext

from .cpu_calls import TENSOR_METHODS, call_with_options, on_cpu

OVERRIDE_CHECKS = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")


def _indexed_device(function: Any, args: Any, kwargs: Any) -> Any:
    """Reads a bare number as a CUDA device, which a build without CUDA refuses to do."""
    if args and type(args[0]) is int:
        return function(f"cuda:{args[0]}", *args[1:], **kwargs)
    return function(*args, **kwargs)


def _parse_to(function: Any, args: Any, kwargs: Any) -> Any:
    """Rewrites the device that `Module.to` is given."""
    return call_with_options(function, [*(on_cpu(each) for each in args[:1]), *args[1:]], kwargs)


_REWRITERS = {getattr(torch.Tensor, name): rewrite for name, rewrite in TENSOR_METHODS.items()}
_REWRITERS[torch.device] = _indexed_device
_REWRITERS[torch._C._nn._parse_to] = _parse_to


class CpuFallbackMode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sees every operator call of a thread, and rewrites its device and precision."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _REWRITERS:
            return _REWRITERS[func](func, args, kwargs or {})
        if kwargs:
            return call_with_options(func, args, kwargs)
        return func(*args)


_MODE = CpuFallbackMode()
_enter_on_main_thread: Any = None


def install() -> None:
    """Switches the mode on in this thread, and in the others that it can reach."""
    _hide_from_override_checks()
    _rewrite_default_device()
    _cover_backward_passes()
    _cover_threads()
    _MODE.__enter__()


def _hide_from_override_checks() -> None:
    """Makes `has_torch_function` answer as it would without our mode.

    When it says yes, nn.TransformerEncoder leaves its fast path and gives other numbers for
    padding, and `l1_loss` loses its `weight` on the way to the mode.
    """
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("torch.")]
    for name in OVERRIDE_CHECKS:
        original = getattr(torch.overrides, name)
        check = _ignoring_mode(original)
        torch.jit._builtins._register_builtin(check, "aten::has_torch_function")
        for module in modules:
            if getattr(module, "__dict__", {}).get(name) is original:
                setattr(module, name, check)


def _ignoring_mode(has_override: Any) -> Any:
    count_modes, mode_at = torch._C._len_torch_function_stack, torch._C._get_function_stack_at
    pop, push = torch._C._pop_torch_function_stack, torch._C._push_on_torch_function_stack

    @functools.wraps(has_override)
    def check(*values: Any) -> Any:
        if count_modes() != 1 or mode_at(0) is not _MODE:
            return has_override(*values)
        pop()
        try:
            return has_override(*values)
        finally:
            push(_MODE)

    return check


def _rewrite_default_device() -> None:
    """Covers `set_default_device` and `with device:`, whose mode adds the device after ours ran."""
    initialise = DeviceContext.__init__

    @functools.wraps(initialise)
    def initialise_on_cpu(self: Any, device: Any) -> None:
        initialise(self, on_cpu(device))

    DeviceContext.__init__ = initialise_on_cpu


def _cover_backward_passes() -> None:
    """Keeps the mode on for hooks and for what activation checkpointing computes again.

    With a default device set, `backward` is itself intercepted, and so would run with no mode.
    """
    engine = torch._C._ImperativeEngine
    members = {"run_backward": _with_mode(engine.run_backward)}
    torch.autograd.Variable._execution_engine = type(engine.__name__, (engine,), members)()


def _cover_threads() -> None:
    """Covers new threads, and the pools and the main thread that were there before PyTorch."""
    thread: Any = threading.Thread
    thread._bootstrap_inner = _with_mode(thread._bootstrap_inner)
    pools = sys.modules.get("concurrent.futures.thread")
    if pools:
        pools._WorkItem.run = _with_mode(pools._WorkItem.run)
    if threading.current_thread() is not threading.main_thread():
        import ctypes

        global _enter_on_main_thread  # C holds no reference to it
        _enter_on_main_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_enter)
        ctypes.pythonapi.Py_AddPendingCall(_enter_on_main_thread, None)


def _enter(_: object) -> int:
    _MODE.__enter__()
    return 0


def _with_mode(function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            if _MODE not in torch.overrides._get_current_function_mode_stack():
                stack.enter_context(_MODE)
            return function(*args, **kwargs)

    return call
