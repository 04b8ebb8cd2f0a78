"""Helps with sockets that cross from a job's namespaces to the machine's."""

import http.client
import socket
from pathlib import Path


def short_path(folder_fd: int, path: Path) -> str:
    """Returns a path to a socket that fits the limit of 107 bytes. `folder_fd` is its folder's."""
    return f"/proc/self/fd/{folder_fd}/{path.name}"


def over(connected: socket.socket) -> http.client.HTTPConnection:
    """Returns an HTTP connection over a connected socket.

    It never reconnects by itself, since it would do so in the wrong network namespace.
    """
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection = http.client.HTTPConnection("localhost", connected.getpeername()[1])
    connection.sock, connection.auto_open = connected, False
    return connection
