"""Keeps a job that has no sandbox out of the machine's own /opt/ml.

Every such job sees the same folder there. One that may write to it, as root may, would resume from
another job's checkpoints, or save its model where nothing is uploaded from. Landlock forbids that
with no namespace and no privilege.
"""

import ctypes
import os
import stat
import struct
from contextlib import suppress

from ..causes import INVALID_REQUEST
from .commands import refuse

# From linux/landlock.h. The system calls have these numbers on every architecture that we run on.
CREATE_RULESET = 444
ADD_RULE = 445
RESTRICT_SELF = 446
RULE_PATH_BENEATH = 1
FILE_RIGHTS = 0x6  # read and write
FOLDER_RIGHTS = FILE_RIGHTS | 0x3FF0  # and create, remove and rename; listing stays allowed
PR_SET_NO_NEW_PRIVS = 38


def keep_out_of(folder: str) -> None:
    """Forbids this process and its children to create `folder`, or to use the files in it."""
    folder = os.path.realpath(folder)
    if not (os.path.exists(folder) or os.access(os.path.dirname(folder), os.W_OK)):
        return
    try:
        _allow_all_except(folder)
    except OSError as error:
        raise refuse(
            INVALID_REQUEST,
            f"With no sandbox, this job would share the machine's {folder} with other jobs, and "
            f"Landlock (Linux 5.19 or newer) can't close it off: {error.strerror}",
            f"Run trainshed as a user who can't create {folder}, and remove that folder if it "
            "exists.",
        ) from error


def _allow_all_except(folder: str) -> None:
    """Allows every sibling of `folder` and of its ancestors, as Landlock has no rule to deny."""
    libc = ctypes.CDLL(None, use_errno=True)
    handled = struct.pack("=Q", FOLDER_RIGHTS)
    ruleset = _checked(libc.syscall(CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    while folder != "/":
        folder, closed = os.path.split(folder)
        for name in set(os.listdir(folder)) - {closed}:
            with suppress(FileNotFoundError, PermissionError):
                _allow(libc, ruleset, os.path.join(folder, name))
    _checked(libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(libc.syscall(RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _allow(libc: ctypes.CDLL, ruleset: int, path: str) -> None:
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        rule = struct.pack("=Qi", FOLDER_RIGHTS if is_folder else FILE_RIGHTS, descriptor)
        _checked(libc.syscall(ADD_RULE, ruleset, RULE_PATH_BENEATH, rule, 0))
    finally:
        os.close(descriptor)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
