"""Rewrites one call of a PyTorch operator, so that CUDA means the CPU and 16 bits mean float32."""

from typing import Any

import torch

USES_MODE = int(torch.__version__.partition(".")[0]) >= 2
NARROW_TYPES = (torch.float16, torch.bfloat16)
TWO_BYTE_TYPES = (*NARROW_TYPES, torch.int16, getattr(torch, "uint16", torch.int16))
NARROW_CLASSES = ("HalfTensor", "BFloat16Tensor")
# Their dtype says how to read bytes that exist, or that a compiled kernel is about to write.
BYTE_LAYOUT_FUNCTIONS = ("frombuffer", "from_file", "asarray", "empty_strided")

# torch.compile may trace this module, and can't always trace a change to global state.
_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)


class _Process:
    has_widened = False


def on_cpu(device: Any) -> Any:
    """Returns the CPU for any way of naming a CUDA device, and anything else unchanged."""
    if isinstance(device, torch.device):
        return torch.device("cpu") if device.type == "cuda" else device
    if isinstance(device, str):
        return "cpu" if device.partition(":")[0] == "cuda" else device
    return "cpu" if type(device) is int else device


def widened(dtype: Any) -> Any:
    """Returns float32 for a 16-bit floating-point type, and anything else unchanged."""
    if not (isinstance(dtype, torch.dtype) and dtype in NARROW_TYPES):
        return dtype
    if not _is_compiling():
        _Process.has_widened = True
    return torch.float32


def widened_tensor(tensor: Any) -> Any:
    """Converts a tensor that really has 16 bits, as one read from a file does, to float32."""
    return tensor.to(widened(tensor.dtype)) if tensor.dtype in NARROW_TYPES else tensor


def call_with_options(function: Any, args: Any, kwargs: Any) -> Any:
    """Calls any operator, with its `device`, `dtype` and `pin_memory` options rewritten."""
    options = dict(kwargs)
    if "device" in options:
        options["device"] = on_cpu(options["device"])
    if "pin_memory" in options:
        options["pin_memory"] = False
    dtype = options.get("dtype")
    if isinstance(dtype, torch.dtype) and dtype in NARROW_TYPES and not _keeps_type(function, args):
        options["dtype"] = widened(dtype)
    return function(*args, **options)


def _keeps_type(function: Any, args: Any) -> bool:
    """Says whether another dtype would change the numbers, and not only their precision."""
    name = getattr(function, "__name__", "")
    if name in BYTE_LAYOUT_FUNCTIONS:
        return True
    # Unpickling makes a tensor with no elements, and then points it at the saved bytes.
    if name not in ("empty", "tensor") or len(args) != 1:
        return False
    if isinstance(args[0], (tuple, list)):
        return len(args[0]) == 0 if name == "tensor" else list(args[0]) == [0]
    return name == "empty" and type(args[0]) is int and args[0] == 0


def _to(function: Any, args: Any, kwargs: Any) -> Any:
    targets = [widened(target) for target in args[1:]]
    targets[:1] = [on_cpu(target) for target in targets[:1]]
    return widened_tensor(call_with_options(function, (args[0], *targets), kwargs))


def _cuda(function: Any, args: Any, kwargs: Any) -> Any:
    layout = kwargs.get("memory_format", torch.preserve_format)
    return widened_tensor(args[0].to("cpu", memory_format=layout))


def _half(function: Any, args: Any, kwargs: Any) -> Any:
    return args[0].to(widened(torch.float16), **kwargs)


def _type(function: Any, args: Any, kwargs: Any) -> Any:
    options = dict(kwargs)
    kind = args[1] if len(args) > 1 else options.pop("dtype", None)
    return function(args[0], tensor_type_on_cpu(kind), *args[2:], **options)


def tensor_type_on_cpu(kind: Any) -> Any:
    """Rewrites a dtype, or a class such as torch.cuda.HalfTensor, or that class's name."""
    name = getattr(kind, "__name__", None) if isinstance(kind, type) else kind
    if not isinstance(name, str):
        return widened(kind)
    if name.rpartition(".")[2] in NARROW_CLASSES:
        widened(torch.float16)
        return "torch.FloatTensor"
    return kind.replace("torch.cuda.", "torch.") if isinstance(kind, str) else kind


def _pin_memory(function: Any, args: Any, kwargs: Any) -> Any:
    return args[0].clone()  # pinning copies, and a script may write to either tensor afterwards


def _view(function: Any, args: Any, kwargs: Any) -> Any:
    dtype = args[1] if len(args) == 2 else kwargs.get("dtype")
    reads_halves = isinstance(dtype, torch.dtype) and dtype in TWO_BYTE_TYPES
    if reads_halves and args[0].dtype == torch.float32 and _Process.has_widened:
        raise RuntimeError(
            f"view({dtype}) would misread this tensor: with no GPU, trainshed has turned 16-bit "
            "floats into float32. Set TRAINSHED_CPU_FALLBACK=off to keep them."
        )
    return function(*args, **kwargs)


# The methods of Tensor that need more than `call_with_options`, by name.
TENSOR_METHODS = {
    "to": _to,
    "cuda": _cuda,
    "half": _half,
    "bfloat16": _half,
    "type": _type,
    "pin_memory": _pin_memory,
    "view": _view,
}
