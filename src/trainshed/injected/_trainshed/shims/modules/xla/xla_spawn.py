"""`python -m torch_xla.distributed.xla_spawn --num_gpus N SCRIPT ARGS`: calls SCRIPT's `_mp_fn`."""

import argparse
import importlib
import os
import sys


def main() -> None:
    parser = argparse.ArgumentParser(prog="xla_spawn", description=__doc__)
    parser.add_argument("--num_gpus", "--num_cores", type=int, default=1)
    parser.add_argument("training_script")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.num_gpus > 1:
        print(
            f"[trainshed] xla_spawn runs one process instead of {options.num_gpus}, because XLA's "
            "CPU devices can't train together. The global batch is smaller by the same factor.",
            flush=True,
        )
    folder, name = os.path.split(os.path.abspath(options.training_script))
    sys.path.insert(0, folder)
    sys.argv = [options.training_script, *options.training_script_args]
    importlib.import_module(os.path.splitext(name)[0])._mp_fn(0)


if __name__ == "__main__":
    main()
