"""Reads the resource use of a process tree and of the machine, from /proc."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from trainshed.core.errors import UserError
from trainshed.core.findings import Cause
from trainshed.util.file_trees import walk_path
from trainshed.util.units import KIB

CHILDREN_FILE = "/proc/thread-self/children"


def require_process_lists() -> None:
    """Refuses a kernel that doesn't list a process's children, where no limit could be enforced."""
    if not os.path.exists(CHILDREN_FILE):
        raise UserError(
            f"This machine has no {CHILDREN_FILE}, so trainshed can't find a job's processes, to "
            "limit their memory or to stop them",
            fix="Use a Linux kernel built with CONFIG_PROC_CHILDREN.",
            cause=Cause.SERVICE_ERROR,
            only_here=True,
        )


class ProcessTree:
    """Lists a process and its descendants, and caches the list until a new process starts."""

    def __init__(self) -> None:
        self._pids: list[int] = []
        self._newest_pid = b""

    def pids(self, root: int) -> list[int]:
        # Walking costs a read per thread, and is needless until the machine starts a process.
        newest_pid = os.pread(_load_average_fd(), 128, 0).split()[-1]
        if newest_pid != self._newest_pid or self._pids[0] != root:
            self._newest_pid, self._pids = newest_pid, [root]
            for pid in self._pids:
                with suppress(OSError):
                    for thread in os.listdir(f"/proc/{pid}/task"):
                        self._pids += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
        return self._pids


def memory_estimate(pids: Iterable[int], shm_bytes: int) -> int:
    """Estimates memory use cheaply. Pages shared after a fork count once for each process."""
    return _memory(pids, "status", b"RssAnon:", b"RssShmem:", shm_bytes)


def memory_exact(pids: Iterable[int], shm_bytes: int) -> int:
    """Measures memory use, counting shared pages once. It takes about 10 ms a GiB."""
    return _memory(pids, "smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:", shm_bytes)


def shm_used(sandboxed_pid: int) -> int:
    with suppress(OSError):
        root = f"/proc/{sandboxed_pid}/root"
        # Until bubblewrap has changed root, this path leads to the machine's own /dev/shm.
        if os.stat(f"{root}/dev/shm").st_dev != os.stat("/dev/shm").st_dev:
            shm = os.statvfs(f"{root}/dev/shm")
            return (shm.f_blocks - shm.f_bfree) * shm.f_frsize
    return 0


def cpu_seconds(pids: Iterable[int]) -> float:
    """Sums the CPU time of these processes and of the children that they have waited for."""
    fields = (_read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[11:15] for pid in pids)
    return sum(int(ticks) for times in fields for ticks in times) / os.sysconf("SC_CLK_TCK")


def machine_memory_available() -> int:
    return _kilobytes(_read("/proc/meminfo"), b"MemAvailable:")


def disk_free(path: Path) -> int:
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize


def disk_used(path: Path) -> int:
    statuses = (entry.status for entry in walk_path(path))
    files = (status for status in statuses if not stat.S_ISDIR(status.st_mode))
    return sum({status.st_ino: status.st_blocks * 512 for status in files}.values())


def _memory(pids: Iterable[int], file: str, private: bytes, shared: bytes, shm_bytes: int) -> int:
    # Mapped files are left out: the kernel can drop them, and Arrow data is mapped whole.
    contents = [_read(f"/proc/{pid}/{file}") for pid in pids]
    mapped_shared = sum(_kilobytes(content, shared) for content in contents)
    return sum(_kilobytes(content, private) for content in contents) + max(mapped_shared, shm_bytes)


def _kilobytes(content: bytes, field: bytes) -> int:
    value = content.partition(field)[2].partition(b"kB")[0]
    return KIB * int(value or 0)


@cache
def _load_average_fd() -> int:
    """Keeps the file open, since opening it would cost more than the rest of an idle check."""
    return os.open("/proc/loadavg", os.O_RDONLY)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:  # the process has gone
        return b""
