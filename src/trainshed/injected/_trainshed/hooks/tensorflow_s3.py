"""Gives a job's TensorFlow the s3:// scheme, which the SDK's default `model_dir` has.

From 2.6 that comes with tensorflow-io, once it has been imported. S3_ENDPOINT points it at us.
"""

import atexit
import os
import sys
import warnings
from importlib.util import find_spec
from typing import Any


def adjust(module: Any) -> None:
    """Imports tensorflow-io, if the job has it and may reach S3."""
    if not (os.environ.get("S3_ENDPOINT") and find_spec("tensorflow_io")):
        return
    atexit.register(_exit_before_it_aborts)
    # requirements.txt may have brought a TensorFlow that it doesn't fit. The script didn't ask
    # for it, and TensorFlow has an error of its own for a scheme that is missing.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            __import__("tensorflow_io")
        except Exception as error:
            print(f"TensorFlow has no s3:// here: tensorflow_io: {error}", file=sys.stderr)


def _exit_before_it_aborts() -> None:
    """Ends the process before a C++ destructor of tensorflow-io 0.35 or later can abort it.

    Exit handlers run newest first, so these come after Python's own ending and before that.
    """
    version = getattr(sys.modules.get("tensorflow_io"), "__version__", "0.0")
    if [int(part) for part in version.split(".")[:2]] < [0, 35]:
        return
    import ctypes

    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)  # which is given the exit status
        libc["__cxa_atexit"](libc.fflush, None, None)
