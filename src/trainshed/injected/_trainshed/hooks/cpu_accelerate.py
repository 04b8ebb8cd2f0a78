"""Has the ranks of a job with no GPU train together under Accelerate, and so under `Trainer`.

Accelerate joins CPU processes only when it is told to use the CPU. Otherwise each rank would train
a model of its own on all of the data, without an error.
"""

import functools
import os
from typing import Any


def adjust(module: Any) -> None:
    """Tells Accelerate's process state to use the CPU and gloo when there are several ranks."""
    state = getattr(module, "PartialState", None)
    if state is None:  # older releases join CPU processes unasked
        return
    initialise = state.__init__

    @functools.wraps(initialise)
    def initialise_on_cpu(self: Any, cpu: bool = False, **options: Any) -> None:
        if options.get("_use_sagemaker_dp") or int(os.environ.get("WORLD_SIZE") or 1) > 1:
            cpu = True
            options.update(backend="gloo", _use_sagemaker_dp=False)
        initialise(self, cpu, **options)

    state.__init__ = initialise_on_cpu
