"""Recognises the errors by which the system and SQLite say that a disk is full."""

import errno

_SQLITE_FULL = 13  # a supervisor has no time to import sqlite3


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) == _SQLITE_FULL
