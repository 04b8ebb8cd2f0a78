"""The NVIDIA driver's own files, which no image has: they must match the machine's kernel."""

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
    """Each with its place in the image."""
    for place in _PLACES:
        for library in (found for pattern in _LIBRARIES for found in Path(place).glob(pattern)):
            if library.exists():
                yield str(library.resolve()), f"{DRIVER_FOLDER}/lib64/{library.name}"
    if program := shutil.which("nvidia-smi"):
        yield program, f"{DRIVER_FOLDER}/bin/nvidia-smi"
