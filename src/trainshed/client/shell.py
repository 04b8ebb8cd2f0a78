"""Runs a command inside a running host, as one of the job's own processes would be."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import psutil

from trainshed.supervisor.sandbox.namespaces import join_sandbox

_FROM_THE_TERMINAL = ("TERM", "COLORTERM", "COLUMNS", "LINES")
_SHELL = "command -v bash >/dev/null && exec bash --norc; exec sh"


def children_of(launcher: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(launcher).children(recursive=True)
    return []


def is_idling(launcher: int) -> bool:
    with suppress(psutil.Error):
        return any("trainshed-idle" in child.cmdline() for child in children_of(launcher))
    return False


def run_inside(launcher: int, prompt: str, command: Sequence[str]) -> int:
    """Runs a command, or else a shell, in the launcher's host, and returns its exit status."""
    environment, folder = _environment_and_folder(launcher)
    environment |= {name: os.environ[name] for name in _FROM_THE_TERMINAL if name in os.environ}
    environment["PS1"] = f"[{prompt}] $PWD # "
    # Ctrl-C is for the command. We must outlive it, to clear up.
    handlers = {n: signal.signal(n, signal.SIG_IGN) for n in (signal.SIGINT, signal.SIGQUIT)}
    try:
        if child := os.fork():
            return _status_of(child)
        _exec_in_job(launcher, folder, environment, command or ["/bin/sh", "-c", _SHELL])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _exec_in_job(
    launcher: int, folder: str, environment: dict[str, str], command: Sequence[str]
) -> NoReturn:
    status, doing = 126, "enter the job"
    try:
        if os.readlink(f"/proc/{launcher}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
            join_sandbox(launcher)
        if child := os.fork():  # only a new process is in the job's PID namespace
            os._exit(_status_of(child))
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            os.chdir(folder)
        status, doing = 127, f"run {command[0]}"
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        print(f"Error: Can't {doing}: {getattr(error, 'strerror', error)}.", file=sys.stderr)
    finally:
        os._exit(status)


def _environment_and_folder(launcher: int) -> tuple[dict[str, str], str]:
    """Returns the script's variables and working folder.

    Launchers and drivers only add variables, so the script is the process with the most.
    """
    found: list[tuple[dict[str, str], str]] = [({}, "/")]
    for process in children_of(launcher):
        with suppress(psutil.Error, OSError):
            root = os.readlink(f"/proc/{process.pid}/root").rstrip("/")
            found.append((process.environ(), process.cwd().removeprefix(root) or "/"))
    return max(found, key=lambda each: len(each[0]))


def _status_of(child: int) -> int:
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code
