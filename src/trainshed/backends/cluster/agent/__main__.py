"""`python -m trainshed.backends.cluster.agent survey|agent`, which Ray runs on a node."""

import json
import os
import sys


def _detach(bootstrap: bytes) -> None:
    """The node agent outlives Ray's worker, and Ray itself."""
    if os.fork():
        os._exit(0)
    os.setsid()
    with open(os.devnull, "r+b") as nothing:
        for fd in range(3):
            os.dup2(nothing.fileno(), fd)
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(json.loads(bootstrap)["gpus"])


if sys.argv[1] == "survey":
    from trainshed.backends.cluster.agent.capabilities import print_capabilities

    print_capabilities()
else:
    _detach(given := sys.stdin.buffer.read())
    from trainshed.backends.cluster.agent.agent import serve

    serve(given)
