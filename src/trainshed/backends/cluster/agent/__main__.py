"""`python -m trainshed.backends.cluster.agent survey|deputy`, which Ray runs on a node."""

import json
import os
import sys


def _detach(ticket: bytes) -> None:
    """The deputy outlives Ray's worker, and Ray itself."""
    if os.fork():
        os._exit(0)
    os.setsid()
    with open(os.devnull, "r+b") as nothing:
        for fd in range(3):
            os.dup2(nothing.fileno(), fd)
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(json.loads(ticket)["gpus"])


if sys.argv[1] == "survey":
    from trainshed.backends.cluster.agent.capabilities import print_survey

    print_survey()
else:
    _detach(given := sys.stdin.buffer.read())
    from trainshed.backends.cluster.agent.agent import serve

    serve(given)
