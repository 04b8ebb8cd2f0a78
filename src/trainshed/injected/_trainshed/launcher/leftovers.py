"""Finds results that a background process is still writing when the script has exited.

On AWS the container ends with the script, so such a file is cut off there, and the job completes.
"""

import os
import re
import time
from contextlib import suppress

from ..causes import MODEL_NOT_SAVED
from .commands import refuse, say
from .init import Init

WATCH_SECONDS = 1
POLL_SECONDS = 0.02
MAX_NAMED = 3
# Logs are written to the last, and are still of use when they are cut off.
LOG_PATH = re.compile(r"\.(log|out|err|lock|pid)$|\.tfevents\.|/(logs?|wandb)/")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def check_leftovers(init: Init, places: "list[str]") -> None:
    """Fails the job if what the script left running is writing to `places`, or else names it.

    A place is a file or a folder. This takes no time if the script left nothing running.
    """
    if init.stopping or not init.left_running():
        return
    unfinished = _unfinished_files(init, places)
    commands = "; ".join(_commands_left_running(init)[:MAX_NAMED])
    if unfinished:
        who = f"A background process ({commands})" if commands else "A background process"
        files = ", ".join(path[:200] for path in unfinished[:MAX_NAMED])
        raise refuse(
            MODEL_NOT_SAVED,
            f"{who} was still writing {files} when the script exited",
            "On AWS the container ends with the script, which would cut that off. Wait for it "
            "before exiting, with process.wait() or process.join(), or `wait` in a shell script.",
        )
    if commands:
        say(f"Processes were still running when the script exited, and were killed: {commands}")


def _unfinished_files(init: Init, places: "list[str]") -> "list[str]":
    """Watches what the script left running, and lists the files in `places` that it is writing."""
    places = [os.path.realpath(place) for place in places]
    before, deadline = _versions(places), time.monotonic() + WATCH_SECONDS
    while init.left_running() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    held = {path for pid in _with_descendants(init.left_running()) for path in _written_by(pid)}
    after = _versions(places)
    unfinished = (path for path in after if path in held or after[path] != before.get(path))
    return sorted(path.encode(errors="replace").decode() for path in unfinished)


def _commands_left_running(init: Init) -> "list[str]":
    commands = []
    for pid in init.left_running():
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
            words = file.read().decode(errors="replace").replace("\0", " ").split()
            commands.append(" ".join(words)[:80])
    return commands


def _versions(places: "list[str]") -> "dict[str, tuple[int, int]]":
    """Maps each file that isn't a log to its size and the time of its last change."""
    versions = {}
    unread = [(place, "/" + os.path.basename(place)) for place in places]
    while unread:
        path, short_path = unread.pop()
        with suppress(OSError):
            if os.path.isdir(path) and not os.path.islink(path):
                unread += [(f"{path}/{name}", f"{short_path}/{name}") for name in os.listdir(path)]
            elif not LOG_PATH.search(short_path):
                status = os.lstat(path)
                versions[path] = (status.st_size, status.st_mtime_ns)
    return versions


def _with_descendants(pids: "list[int]") -> "list[int]":
    found = list(pids)
    for pid in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/children") as children:
                    found += map(int, children.read().split())
    return found


def _written_by(pid: int) -> "Iterator[str]":
    """Yields the paths that a process has open for writing."""
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{fd}"
            with suppress(OSError):
                if os.lstat(link).st_mode & 0o200:  # the link's mode is the descriptor's
                    yield os.readlink(link)
