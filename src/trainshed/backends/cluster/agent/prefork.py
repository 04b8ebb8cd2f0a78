"""Starts detached agents as forks, since their imports would be most of a job's start.

The first agent on a node leaves a fork server behind. It listens in the node's data folder, which
jobs can't see, and ends once it has been idle for a while.
"""

import fcntl
import os
import socket
import sys
import zlib

from trainshed.store.layout import Home
from trainshed.util.fork_server import ForkServer, request_fork
from trainshed.util.garbage_collection import lasting_objects

IDLE_SECONDS = 600
# What an agent would import only as it runs.
_IMPORTS = ("pynvml", "encodings.idna")


def start_detached() -> None:
    """Has an agent started on the bootstrap in standard input, and returns while it runs."""
    home = Home.from_environment()
    home.create()
    home.node_sockets.mkdir(parents=True, exist_ok=True)
    for _ in ("the fork server that is there", "its replacement"):
        with _connect(home) as requests:
            if request_fork(requests, _surroundings(), [sys.stdin.fileno()]) is not None:
                return
    bootstrap = sys.stdin.buffer.read()
    if _fork_detached():
        from trainshed.backends.cluster.agent.agent import serve

        serve(bootstrap)


def _surroundings() -> bytes:
    """Returns a digest of what a fork takes from the fork server, and a new process wouldn't."""
    namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("user", "pid", "mnt")]
    inherited = (sys.executable, namespaces, os.sched_getaffinity(0), sorted(os.environ.items()))
    return b"%08x" % zlib.crc32(ascii(inherited).encode())


def _connect(home: Home) -> socket.socket:
    """Connects to this node's fork server, after starting one if there is none."""
    folder = os.open(home.node_sockets, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    # Nodes may share a disk. The path goes through the descriptor, since it must be short.
    node = f"{os.uname().nodename}-{os.stat('/proc/self/ns/net').st_ino}"
    path = f"/proc/self/fd/{folder}/{node}"
    requests = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    if requests.connect_ex(path):
        (home.node_sockets / node).unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
            listener.bind(path)
            requests.connect(path)
            if _fork_detached():
                requests.close()
                os.close(folder)
                _serve_forks(home, listener)
                sys.exit()
    os.close(folder)
    return requests


def _serve_forks(home: Home, listener: socket.socket) -> None:
    """Runs the fork server. It returns only in a fork, when that agent has finished."""
    surroundings = _surroundings()
    with lasting_objects():
        from trainshed.backends.cluster.agent.agent import serve
        from trainshed.executor.local import LocalExecutor

        executor = LocalExecutor(home, prefork=True)
        executor.warm_up()
    forks = ForkServer(
        listener, imports=_IMPORTS, only_request=surroundings, idle_seconds=IDLE_SECONDS
    )
    _, (bootstrap_fd,) = forks.fork_for_each_request()
    with open(bootstrap_fd, "rb") as given:
        bootstrap = given.read()
    serve(bootstrap, executor)


def _fork_detached() -> bool:
    """Forks a process with a session of its own and no streams. Returns whether this is it."""
    if os.fork():
        return False
    os.setsid()
    with open(os.devnull, "r+b") as nothing:
        for fd in range(3):
            os.dup2(nothing.fileno(), fd)
    return True
