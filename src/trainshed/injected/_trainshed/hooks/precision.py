"""Switches off the mixed precision that `Trainer` refuses without a GPU."""

import functools
from typing import Any

SETTINGS = ("fp16", "fp16_full_eval", "bf16", "bf16_full_eval", "tf32")


def adjust(module: Any) -> None:
    """Has TrainingArguments clear its mixed-precision settings, and say so, before checking."""
    check = module.TrainingArguments.__post_init__

    @functools.wraps(check)
    def check_in_full_precision(self: Any) -> None:
        for name in SETTINGS:
            if getattr(self, name, False):
                print(f"[trainshed] Trainer's {name} is off: the job runs on the CPU.", flush=True)
                setattr(self, name, None if name == "tf32" else False)
        check(self)

    module.TrainingArguments.__post_init__ = check_in_full_precision
