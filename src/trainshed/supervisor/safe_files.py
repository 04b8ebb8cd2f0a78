"""Reads a job's files from outside its sandbox, where its links would mean something else."""

import errno
import os
import stat
from pathlib import Path
from typing import BinaryIO

from trainshed.util.file_trees import FOLDER_FLAGS


def open_regular_file(path: Path | str, folder_fd: int | None = None) -> BinaryIO:
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder_fd)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "not a regular file", path)
    return open(fd, "rb")


def open_folder(path: Path) -> int:
    return os.open(path, FOLDER_FLAGS)
