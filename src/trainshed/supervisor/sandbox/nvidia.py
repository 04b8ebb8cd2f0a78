"""Finds the NVIDIA driver's files, which no image has since they must match the kernel."""

import shutil
from collections.abc import Iterator
from pathlib import Path

DRIVER_FOLDER = "/usr/local/nvidia"  # where CUDA's images look for them
_PLACES = (
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib/wsl/lib",
)
_LIBRARIES = ("libcuda.so*", "libnvidia-*.so*")


def driver_files() -> Iterator[tuple[str, str]]:
    """Yields each of the driver's files, with the path that it gets in the image."""
    for place in _PLACES:
        for library in (found for pattern in _LIBRARIES for found in Path(place).glob(pattern)):
            if library.exists():
                yield str(library.resolve()), f"{DRIVER_FOLDER}/lib64/{library.name}"
    if program := shutil.which("nvidia-smi"):
        yield program, f"{DRIVER_FOLDER}/bin/nvidia-smi"
