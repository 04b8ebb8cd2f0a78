"""For sockets that cross a job's walls."""

import http.client
import os
import socket
from pathlib import Path


def short_path(folder_fd: int, path: Path) -> str:
    """A socket's path may have only 107 bytes. `folder_fd` is its folder's."""
    return f"/proc/self/fd/{folder_fd}/{path.name}" if os.path.isdir("/proc/self") else str(path)


def over(line: socket.socket) -> http.client.HTTPConnection:
    """It never connects again by itself, which it would do in the wrong network."""
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection = http.client.HTTPConnection("localhost", line.getpeername()[1])
    connection.sock, connection.auto_open = line, False
    return connection
