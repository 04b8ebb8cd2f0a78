"""Compiles the code that we put into jobs, for a runtime's version of Python.

A sandbox shows that code read-only, so each of a job's processes would compile it again.
"""

import os
import subprocess
import sys
from contextlib import suppress
from functools import partial

from trainshed.core.injected_paths import INJECTED_FOLDER
from trainshed.core.runtime import Runtime
from trainshed.jobs.prepare.cancellation import in_background

_LAUNCHER = INJECTED_FOLDER / "_trainshed_launch.py"
_tried: set[str] = set()


def compile_injected_code(runtime: Runtime) -> None:
    """Starts writing bytecode beside the source, as Python would, unless that has been done."""
    # In a real image the launcher runs on our own Python.
    python = sys.executable if runtime.image else runtime.python
    version = sys.version if runtime.image else runtime.python_version
    tag = "".join(version.split(".")[:2])
    bytecode = INJECTED_FOLDER / "__pycache__" / f"{_LAUNCHER.stem}.cpython-{tag}.pyc"
    with suppress(FileNotFoundError):
        if bytecode.stat().st_mtime >= _LAUNCHER.stat().st_ctime:
            return
    if python not in _tried and os.access(INJECTED_FOLDER, os.W_OK):
        _tried.add(python)
        # Some files are only for newer Pythons, so errors are expected.
        command = [python, "-I", "-S", "-m", "compileall", "-f", "-qq", INJECTED_FOLDER]
        variables = runtime.environment
        in_background(partial(subprocess.run, command, env=variables, capture_output=True))
