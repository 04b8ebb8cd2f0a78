"""Gives torch.distributed the back ends that AWS's builds have: smddp and mpi."""

import functools
import inspect
import os
from typing import Any

FROM_MPI = {"RANK": "RANK", "WORLD_SIZE": "SIZE", "LOCAL_RANK": "LOCAL_RANK"}


def adjust(torch: Any) -> None:
    """Maps smddp and mpi, and NCCL when there is no GPU, to a back end that this build has."""
    distributed = torch.distributed
    if not distributed.is_available():
        return
    on_cpu = "cpu" in os.environ.get("TRAINSHED_HOOKS", "").split(",")

    def real_backend(name: Any) -> Any:
        asked = str(name).lower()
        if asked == "mpi" and not distributed.is_mpi_available():
            _ranks_from_mpi()
        elif asked != "smddp":
            return "gloo" if on_cpu and "nccl" in asked else name
        return "nccl" if torch.cuda.is_available() else "gloo"

    replacements = {
        name: _adjusted(getattr(distributed, name), real_backend, on_cpu)
        for name in ("init_process_group", "new_group", "barrier")
    }
    if on_cpu:
        replacements["all_reduce"] = _with_average(distributed)
    # In both modules, so that PyTorch's own callers, pickle and torch.compile see one function.
    for name, replacement in replacements.items():
        setattr(distributed, name, replacement)
        setattr(distributed.distributed_c10d, name, replacement)


def _adjusted(function: Any, real_backend: Any, on_cpu: bool) -> Any:
    """Wraps a function so that it gets the real back end, and no CUDA settings on the CPU."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        given = bound.arguments
        if given.get("backend"):
            given["backend"] = real_backend(given["backend"])
        for name in ("device_id", "device_ids", "pg_options") if on_cpu else ():
            given.pop(name, None)
        return function(*bound.args, **bound.kwargs)

    return call


def _with_average(distributed: Any) -> Any:
    """Returns an `all_reduce` that can average, which gloo's can't in most releases."""
    all_reduce, operations = distributed.all_reduce, distributed.ReduceOp

    @functools.wraps(all_reduce)
    def call(tensor: Any, op: Any = operations.SUM, *args: Any, **kwargs: Any) -> Any:
        if op == getattr(operations, "AVG", None):
            size = distributed.get_world_size(args[0] if args else kwargs.get("group"))
            if size > 0:  # a rank outside the group is told -1, and keeps its tensor as it is
                tensor.detach().div_(size)
            op = operations.SUM
        return all_reduce(tensor, op, *args, **kwargs)

    return call


def _ranks_from_mpi() -> None:
    """Copies this process's place in the job from Open MPI's variables to PyTorch's."""
    for ours, theirs in FROM_MPI.items():
        alone = "1" if theirs == "SIZE" else "0"
        os.environ.setdefault(ours, os.environ.get(f"OMPI_COMM_WORLD_{theirs}", alone))
