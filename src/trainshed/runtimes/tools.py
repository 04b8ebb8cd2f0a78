"""Installs programs that the machine lacks from conda-forge, each in a prefix of its own."""

import re
import threading
from pathlib import Path

from trainshed.runtimes.build import Progress, ensure_built
from trainshed.runtimes.cache import RuntimeCache
from trainshed.runtimes.errors import RuntimeUnavailable
from trainshed.runtimes.recipe import Recipe


def provide_tool(
    root: Path,
    package: str,
    *,
    progress: Progress = lambda line: None,
    cancelled: threading.Event | None = None,
) -> Path:
    """Returns the prefix of a package such as "bubblewrap>=0.11", installing it if needed."""
    runtime_cache, recipe = RuntimeCache(root), _recipe(package)
    entry = runtime_cache.entry("tools", recipe.name)
    ensure_built(runtime_cache, entry, recipe, progress, cancelled or threading.Event())
    return entry.prefix


def provide_mpi(root: Path, python: str, *, progress: Progress, cancelled: threading.Event) -> Path:
    """Returns the prefix that holds Open MPI, with mpi4py for this version of Python."""
    # Version 4, as in AWS's images: 5 no longer takes the options that users pass.
    recipe = Recipe(label=f"openmpi-py{python}", python=python, conda=("openmpi 4.*", "mpi4py"))
    runtime_cache = RuntimeCache(root)
    entry = runtime_cache.entry("tools", recipe.name)
    ensure_built(runtime_cache, entry, recipe, progress, cancelled)
    return entry.prefix


def installed_tool(root: Path, package: str) -> Path | None:
    """Returns a package's prefix if it is already installed, and installs nothing."""
    entry = RuntimeCache(root).entry("tools", _recipe(package).name)
    return entry.prefix if entry.manifest() else None


def _recipe(package: str) -> Recipe:
    match = re.fullmatch(r"(\w[\w.-]*) *([<>=!][\w.*,|<>=!]+)?", package)
    if not match:
        raise RuntimeUnavailable(f"{package!r} is not a package name with an optional version.")
    return Recipe(label=match[1], conda=(" ".join(filter(None, match.groups())),))
