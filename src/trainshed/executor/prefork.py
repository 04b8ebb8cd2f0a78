"""Starts supervisors: as forks where it can, since their imports would be half of a job's start."""

import os
import socket
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

from trainshed.executor.apparmor import python_command
from trainshed.util.fork_server import request_fork


class ForkedSupervisor:
    """A supervisor that is the fork server's child, and so is waited for through a pipe."""

    def __init__(self, reply_fd: int) -> None:
        self._reply_fd = reply_fd

    def wait(self) -> None:
        """Waits until the supervisor has exited, or the fork server has."""
        os.read(self._reply_fd, 1)
        os.close(self._reply_fd)


class SupervisorForks:
    """Has supervisors forked by a fork server, which runs from the first job until we exit."""

    def __init__(self, work: Path) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._server: _ForkServerProcess | None = None

    def start(self) -> "_ForkServerProcess":
        """Starts the fork server, unless it is running."""
        with self._lock:
            self._server = self._server or _ForkServerProcess(self._work)
            return self._server

    def fork(self, workspace: Path, fds: Sequence[int]) -> ForkedSupervisor | None:
        """Starts a supervisor on a workspace, with the descriptors that its `__main__` expects.

        Returns None if the fork server has died or its code is outdated. The next call replaces it.
        """
        server = self.start()
        if supervisor := server.fork(workspace, fds):
            return supervisor
        with self._lock:
            if self._server is server:
                self._server = None
        server.close()
        return None


class _ForkServerProcess:
    """Starts one fork server, and sends it requests."""

    def __init__(self, work: Path) -> None:
        self._python = python_command()
        self._sending = threading.Lock()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = _start_interpreter([str(work), "--fork"], theirs)

    def fork(self, workspace: Path, fds: Sequence[int]) -> ForkedSupervisor | None:
        if self._python != python_command():  # its forks would lack the new AppArmor profile
            return None
        with self._sending:
            reply_fd = request_fork(self._socket, bytes(workspace), fds)
        return None if reply_fd is None else ForkedSupervisor(reply_fd)

    def close(self) -> None:
        """Ends the fork server, once it has served what it was sent. Its supervisors go on."""
        with self._sending:
            self._socket.close()
        self._process.wait()


def spawn_supervisor(
    work: Path, workspace: Path, fds: Sequence[int], log_fd: int
) -> subprocess.Popen[bytes]:
    """Starts a supervisor in a new interpreter."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        socket.send_fds(ours, [bytes(workspace)], fds)
        return _start_interpreter([str(work)], theirs, log_fd)


def _start_interpreter(
    arguments: Sequence[str], requests: socket.socket, log_fd: int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*python_command(), "-P", "-m", "trainshed.supervisor", *arguments],
        stdin=requests.fileno(),
        stdout=log_fd,
        stderr=log_fd,
        cwd="/",
        start_new_session=True,
    )
