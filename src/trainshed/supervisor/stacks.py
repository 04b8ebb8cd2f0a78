"""Reads the stacks of a job's Python processes from outside, with py-spy.

A supervisor of release 0.1.0 that outlives an upgrade imports this file at a stall, or with the job
frozen for an out-of-memory kill. So keep its path, its two public functions and what they use of
`HostFolder` and safe_files.py. tests/faults/test_upgrade_in_place.py checks that.
"""

import json
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from trainshed.core.events import Frame, Stack
from trainshed.core.workspace import HostFolder
from trainshed.supervisor.safe_files import open_regular_file

MAX_PROCESSES = 32
MAX_FRAMES = 60
TIMEOUT_SECONDS = 10
_RANK = re.compile(rb"(?:^|\0)(?:RANK|OMPI_COMM_WORLD_RANK)=(\d{1,9})\0")


def users_stacks(pids: Sequence[int], folder: HostFolder) -> list[Stack]:
    """Returns the stacks of the user's processes, leaving out launchers and loaders' workers."""
    stacks = filter(None, (stack_of(pid, folder) for pid in pids[1 : MAX_PROCESSES + 1]))
    return [
        stack
        for stack in stacks
        if any(
            _is_in_job(frame.file) and "/sm_drivers/" not in frame.file for frame in stack.frames
        )
        and not any(frame.function == "_worker_loop" for frame in stack.frames)
    ]


def stack_of(pid: int, folder: HostFolder) -> Stack | None:
    """Returns the main thread's stack, or None if the process isn't Python or can't be read."""
    spy = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        rank = _RANK.search(Path(f"/proc/{pid}/environ").read_bytes())
        command = [spy, "dump", "--nonblocking", "--json", "--full-filenames", "--pid", str(pid)]
        threads = json.loads(
            subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS).stdout
        )
        # The main thread is the one that began with a module, and the last if that is unclear.
        main = [t for t in threads if t["frames"] and t["frames"][-1]["name"] != "_bootstrap"]
        for thread in (main or threads)[-1:]:
            frames = [_frame(frame, folder) for frame in reversed(thread["frames"][:MAX_FRAMES])]
            return Stack(int(rank[1]) if rank else None, frames) if frames else None
    return None


def _frame(frame: dict[str, Any], folder: HostFolder) -> Frame:
    name, line, code = frame["filename"], frame["line"], b""
    if _is_in_job(name) and line > 0:
        inside = name[name.find("/opt/ml/") :] if name.startswith("/") else f"/opt/ml/code/{name}"
        with suppress(OSError):
            path = folder.outside(inside).resolve()
            if path.is_relative_to(folder.root.resolve()):
                with open_regular_file(path) as file:
                    code = next(islice(iter(lambda: file.readline(4096), b""), line - 1, None), b"")
    return Frame(name, line, frame["name"], code.decode(errors="replace").strip()[:200])


def _is_in_job(file: str) -> bool:
    return "/opt/ml/" in file or not file.startswith(("/", "<"))
