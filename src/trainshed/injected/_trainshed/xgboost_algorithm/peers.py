"""Connections from each host of a job to the first."""

import hmac
import json
import os
import socket
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

PORT = 9099
CONNECT_TIMEOUT_SECONDS = 15 * 60  # as long as AWS waits for a host
TOKEN_TIMEOUT_SECONDS = 30
# Set when the hosts are on their nodes' own network, where others can reach this port.
_TOKEN = os.environ.get("TRAINSHED_PEER_TOKEN", "").encode() + b"\n"


class PeerConnection:
    """Exchanges JSON messages with another host, one per line."""

    def __init__(self, connection: socket.socket) -> None:
        self.stream = connection.makefile("rwb")
        connection.close()  # the stream keeps it open

    def send(self, message: "Any") -> None:
        self.stream.write(json.dumps(message).encode() + b"\n")
        self.stream.flush()

    def receive(self) -> "Any":
        line = self.stream.readline()
        if not line:
            raise ConnectionResetError("Connection closed by peer")
        return json.loads(line)


def accept_peers(count: int, port: int = PORT) -> "Iterator[PeerConnection]":
    """Listens, and yields the first `count` connections that present the job's token."""
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("", port))
        listener.listen(512)
        listener.settimeout(CONNECT_TIMEOUT_SECONDS)
        while count:
            with listener.accept()[0] as connection:
                if _knows_token(connection):
                    count -= 1
                    yield PeerConnection(connection)


def connect(host: str, port: int = PORT) -> PeerConnection:
    """Connects to a host, retrying until it listens, and presents the job's token."""
    deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
    while True:
        try:
            connection = socket.create_connection((host, port))
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
        else:
            connection.sendall(_TOKEN)
            return PeerConnection(connection)


def _knows_token(connection: socket.socket) -> bool:
    connection.settimeout(TOKEN_TIMEOUT_SECONDS)
    with suppress(OSError), connection.makefile("rb", buffering=0) as stream:
        given = stream.readline(len(_TOKEN))
        connection.settimeout(None)
        return hmac.compare_digest(given, _TOKEN)
    return False
