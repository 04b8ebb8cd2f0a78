"""Finds this machine's processors, memory and GPUs."""

import os
from contextlib import suppress
from functools import cache

import psutil

from trainshed.core.plan import Gpu
from trainshed.executor.base import Machine


@cache
def this_machine() -> Machine:
    cpus = len(os.sched_getaffinity(0))
    return Machine(cpus, psutil.virtual_memory().total, _allowed(_gpus()))


def _gpus() -> list[Gpu]:
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        gpus = []
        for minor, handle in enumerate(handles):
            with suppress(pynvml.NVMLError):  # WSL has no device numbers
                minor = pynvml.nvmlDeviceGetMinorNumber(handle)
            uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
            gpus.append(Gpu(uuid, minor, name))
    except pynvml.NVMLError:
        return []
    return gpus


def _allowed(gpus: list[Gpu]) -> list[Gpu]:
    """Returns the GPUs that our own CUDA_VISIBLE_DEVICES lets us hand out."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return gpus
    names = [name.strip() for name in visible.split(",") if name.strip()]
    return [
        gpu
        for index, gpu in enumerate(gpus)
        if any(name == str(index) or gpu.uuid.startswith(name) for name in names)
    ]
