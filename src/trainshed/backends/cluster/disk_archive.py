"""The tar archive in which hosts' folders travel between a node and the server.

The holes of a sparse file are left out. Each stretch of data is a member of its own, with its
offset and the file's size in extended headers.
"""

import errno
import os
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path

from trainshed.supervisor.data.unpacking import FILE_SIZE_HEADER, OFFSET_HEADER
from trainshed.supervisor.safe_files import open_regular_file
from trainshed.util.file_trees import Entry, cursor_at, walk


def add_folder(tar: tarfile.TarFile, folder: Path, name: str) -> None:
    """Adds a folder of any depth under `name`. A missing folder, or a link, adds nothing."""
    if folder.is_symlink() or not folder.is_dir():
        return
    tar.addfile(_header(name, tarfile.DIRTYPE, folder.stat()))
    with cursor_at(folder) as top:
        for entry in walk(top.fd, skip_unreadable=False):
            path, status = f"{name}/{entry.path}", entry.status
            _make_readable(entry)
            if stat.S_ISDIR(status.st_mode):
                tar.addfile(_header(path, tarfile.DIRTYPE, status))
            elif stat.S_ISLNK(status.st_mode):
                header = _header(path, tarfile.SYMTYPE, status)
                header.linkname = os.readlink(entry.name, dir_fd=entry.folder_fd)
                tar.addfile(header)
            elif stat.S_ISREG(status.st_mode):
                _add_file(tar, path, entry)


def _make_readable(entry: Entry) -> None:
    """Lets an entry's owner read it.

    A job is root in its sandbox, so it may leave files that their owner can't read.
    """
    mode = entry.status.st_mode
    needed = stat.S_IRUSR | stat.S_IXUSR if stat.S_ISDIR(mode) else stat.S_IRUSR
    if mode & needed != needed and not stat.S_ISLNK(mode):
        os.chmod(entry.name, stat.S_IMODE(mode) | needed, dir_fd=entry.folder_fd)


def _add_file(tar: tarfile.TarFile, path: str, entry: Entry) -> None:
    size = entry.status.st_size
    with open_regular_file(entry.name, entry.folder_fd) as file:
        # Listed first, since seeking for holes moves the position behind the buffer's back.
        stretches = list(_stretches_of_data(file.fileno(), size)) or [(0, 0)]
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        for offset, length in stretches:
            header = _header(path, tarfile.REGTYPE, entry.status)
            header.size = length
            if length != size:
                header.pax_headers = {OFFSET_HEADER: str(offset), FILE_SIZE_HEADER: str(size)}
            file.seek(offset)
            tar.addfile(header, file)


def _stretches_of_data(fd: int, size: int) -> Iterator[tuple[int, int]]:
    """Yields the offset and length of each part of a file that isn't a hole."""
    end = 0
    while end < size:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # the rest is a hole
                return
            raise
        end = os.lseek(fd, start, os.SEEK_HOLE)
        yield start, end - start


def _header(path: str, kind: bytes, status: os.stat_result) -> tarfile.TarInfo:
    header = tarfile.TarInfo(path)
    header.type = kind
    header.mode = stat.S_IMODE(status.st_mode)
    header.mtime = int(status.st_mtime)
    return header
