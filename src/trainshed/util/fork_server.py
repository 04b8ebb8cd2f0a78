"""Forks a process for each request on a socket, so that none of them waits for imports.

A request is one message: a few bytes, a reply pipe, and the fork's own descriptors. The fork writes
`FORKED` to the pipe before it does anything, and the pipe closes once it has exited. A pipe that
closes unwritten thus proves that nothing ran.
"""

import gc
import os
import select
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

FORKED = b"."
MAX_REQUEST_BYTES = 8192
MAX_DESCRIPTORS = 8
SECONDS_BEFORE_LATE_IMPORTS = 5


def request_fork(requests: socket.socket, request: bytes, fds: Sequence[int]) -> int | None:
    """Asks a fork server for a fork. Returns the reply pipe, or None if there is no fork."""
    reply_fd, reply_writer = os.pipe()
    with suppress(OSError):
        socket.send_fds(requests, [request], [reply_writer, *fds])
    os.close(reply_writer)
    if os.read(reply_fd, 1) == FORKED:
        return reply_fd
    os.close(reply_fd)
    return None


class ForkServer:
    """Serves requests until their sender has gone, or the code on disk has changed."""

    def __init__(
        self,
        requests: socket.socket,
        *,
        imports: Sequence[str] = (),
        late_imports: Sequence[str] = (),
        only_request: bytes | None = None,
        idle_seconds: float | None = None,
    ) -> None:
        """Imports `imports` now, and `late_imports` once there has been no request for a while.

        It also ends at any request but `only_request`, and after `idle_seconds` with no fork alive.
        """
        self._requests = requests
        self._late_imports = late_imports
        self._only_request = only_request
        self._idle_seconds = idle_seconds
        self._reply_fds: dict[int, int] = {}  # by the fork's process id
        self._exits, self._exits_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._imported_files: dict[str, tuple[int, int, int] | None] = {}
        self._import(imports)

    def fork_for_each_request(self) -> tuple[bytes, list[int]]:
        """Returns only in a fork, with its request and its descriptors."""
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.set_wakeup_fd(self._exits_writer, warn_on_full_buffer=False)
        while True:
            self._await_request()
            request, fds, _, _ = socket.recv_fds(self._requests, MAX_REQUEST_BYTES, MAX_DESCRIPTORS)
            if not request or self._only_request not in (None, request) or self._is_outdated():
                self._end()
            reply_fd, *forks_fds = fds
            gc.freeze()  # or a fork's first collection would copy every page
            if (pid := os.fork()) == 0:
                self._detach(reply_fd)
                return request, forks_fds
            self._reply_fds[pid] = reply_fd
            for fd in forks_fds:
                os.close(fd)

    def _await_request(self) -> None:
        """Waits for a request. Meanwhile it reaps forks, and imports what later ones need."""
        watched = select.poll()
        for fd in (self._requests.fileno(), self._exits):
            watched.register(fd, select.POLLIN)
        while True:
            seconds = SECONDS_BEFORE_LATE_IMPORTS if self._late_imports else self._idle_seconds
            ready = dict(watched.poll(seconds and 1000 * seconds))
            if self._exits in ready:
                self._reap()
            if self._requests.fileno() in ready:
                return
            if not ready and self._late_imports:
                if self._is_outdated():  # the new files might not fit those in memory
                    self._end()
                self._import(self._late_imports)
                self._late_imports = ()
            elif not ready and not self._reply_fds:
                self._end()

    def _end(self) -> None:
        self._requests.close()  # first, so that a refused sender finds nobody listening
        os._exit(0)

    def _reap(self) -> None:
        os.read(self._exits, 65536)
        with suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                if pid not in self._reply_fds:  # a helper has died, which new forks would miss
                    self._end()
                os.close(self._reply_fds.pop(pid))

    def _import(self, names: Sequence[str]) -> None:
        """Imports these modules, and notes the version of every file that has been imported."""
        for name in names:
            import_module(name)
        for module in list(sys.modules.values()):
            path = getattr(module, "__file__", None)
            if path and path not in self._imported_files:
                self._imported_files[path] = _version_of(path)

    def _is_outdated(self) -> bool:
        """Says whether an upgrade has replaced any of the code that a fork would inherit."""
        return any(_version_of(path) != noted for path, noted in self._imported_files.items())

    def _detach(self, reply_fd: int) -> None:
        """Leaves a fork with a session of its own, and nothing of another fork's."""
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with suppress(BrokenPipeError):  # the sender has died, and its successor will find us
            os.write(reply_fd, FORKED)
        self._requests.close()
        for fd in (reply_fd, self._exits, self._exits_writer, *self._reply_fds.values()):
            os.close(fd)


def _version_of(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
