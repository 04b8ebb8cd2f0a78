"""Finds the processes of a host that die of a signal, even where their parent says nothing.

Only a parent can wait for a process. But since Linux 6.15, whoever holds a pidfd can ask how the
process ended. On an older kernel that request fails, and nothing is found.
"""

import fcntl
import os
import signal
import struct
import threading
from contextlib import suppress

from . import crash_file

POLL_SECONDS = 0.1
QUIET_POLLS = 10  # while no process starts, only one poll in this many looks at them all
MAX_WATCHED = 256  # each takes a file descriptor
# From linux/pidfd.h. The structure has a mask of 8 bytes first, and the wait status last.
PIDFD_GET_INFO = 0xC040FF0B
PIDFD_INFO_EXIT = 1 << 3
PIDFD_INFO = struct.Struct("Q52xi")
# The others, such as SIGTERM and SIGPIPE, are how programs end their helpers.
CRASH_SIGNALS = (
    signal.SIGSEGV,
    signal.SIGBUS,
    signal.SIGABRT,
    signal.SIGILL,
    signal.SIGFPE,
    signal.SIGKILL,
)


class SignalWatch:
    """Watches every process of the sandbox, and notes those that crash in the crash file."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._pidfds: dict[int, int] = {}
        self._programs: dict[int, str] = {}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        # Only as the sandbox's first process does the launcher see just this host's processes.
        if os.getpid() == 1 and hasattr(os, "pidfd_open"):
            self._thread.start()

    def finish(self) -> None:
        """Takes a last look. Call it before the launcher kills what the program left running."""
        if self._thread.is_alive():
            self._done.set()
            self._thread.join()
            self._note_ended()

    def _run(self) -> None:
        newest_pid, quiet_polls = b"", 0
        load_average = os.open("/proc/loadavg", os.O_RDONLY)  # it ends with the newest process id
        while not self._done.wait(POLL_SECONDS):
            before, newest_pid = newest_pid, os.pread(load_average, 128, 0).split()[-1]
            quiet_polls = quiet_polls + 1 if newest_pid == before else 0
            # A new process may run another program a moment later; after that, little changes.
            if quiet_polls > QUIET_POLLS and quiet_polls % QUIET_POLLS:
                continue
            self._note_ended()
            with suppress(OSError):
                for name in filter(str.isdecimal, os.listdir("/proc")):
                    self._watch(int(name))

    def _watch(self, pid: int) -> None:
        with suppress(OSError):  # it has ended already
            if pid not in self._pidfds:
                if len(self._pidfds) >= MAX_WATCHED:
                    return
                self._pidfds[pid] = os.pidfd_open(pid)
            # Each time, since it may have run another program by now.
            self._programs[pid] = _program_of(pid) or self._programs.get(pid, "")

    def _note_ended(self) -> None:
        for pid, pidfd in list(self._pidfds.items()):
            try:
                status = _wait_status(pidfd)
            except OSError:  # the kernel is too old to say
                self._done.set()
                return
            if status is None:
                continue
            os.close(self._pidfds.pop(pid))
            program = self._programs.pop(pid, "")
            if os.WIFSIGNALED(status) and os.WTERMSIG(status) in CRASH_SIGNALS:
                crash_file.note(self._path, {"program": program, "signal": os.WTERMSIG(status)})


def _wait_status(pidfd: int) -> "int | None":
    """Returns how a process ended, or None until its parent has waited for it."""
    reply = fcntl.ioctl(pidfd, PIDFD_GET_INFO, PIDFD_INFO.pack(PIDFD_INFO_EXIT, 0))
    mask, status = PIDFD_INFO.unpack(reply)
    return int(status) if mask & PIDFD_INFO_EXIT else None


def _program_of(pid: int) -> str:
    """Names a process by its script, or else its executable. Its arguments may hold secrets."""
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        words = file.read(4096).decode(errors="replace").split("\0")
    names = [os.path.basename(word) for word in words]
    if names[0].startswith("python"):
        return next((name for name in names if name.endswith(".py")), "python")[:100]
    return names[0].partition(" ")[0][:100]
