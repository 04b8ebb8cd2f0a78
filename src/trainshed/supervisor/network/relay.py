"""Carries connections out of a job's namespace: to one fixed address, or as an HTTP proxy."""

import ipaddress
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

BUFFER_BYTES = 256 * 1024
MAX_HEAD_BYTES = 64 * 1024
CONNECT_SECONDS = 30


def accept_forever(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    def serve(connection: socket.socket) -> None:
        with connection, suppress(OSError):
            handle(connection)

    def accept() -> None:
        while True:
            with suppress(OSError):
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def forward(client: socket.socket, address: tuple[str, int]) -> None:
    with socket.create_connection(address) as server:
        _relay_both_ways(client, server)


def proxy(client: socket.socket) -> None:
    received = b""
    while b"\r\n\r\n" not in received:
        piece = client.recv(BUFFER_BYTES)
        if not piece or len(received) > MAX_HEAD_BYTES:
            return
        received += piece
    head, _, body = received.partition(b"\r\n\r\n")
    request_line, *headers = head.decode("latin-1").split("\r\n")
    try:
        method, target, version = request_line.split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        server = _connect_outward(url.hostname or "", url.port or 80)
    except (ValueError, OSError) as error:
        status = "403 Forbidden" if isinstance(error, PermissionError) else "502 Bad Gateway"
        client.sendall(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{error}\n".encode())
        return
    with server:
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            # One request a connection, since the next might be for another server.
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            kept = [h for h in headers if not h.lower().startswith(("connection:", "proxy-"))]
            lines = [f"{method} {path} {version}", *kept, "Connection: close", "", ""]
            server.sendall("\r\n".join(lines).encode("latin-1"))
        server.sendall(body)
        _relay_both_ways(client, server)


def _connect_outward(host: str, port: int) -> socket.socket:
    failure: OSError = PermissionError(f"trainshed doesn't let jobs reach {host}")
    for *_, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        ip = ipaddress.ip_address(address[0])
        ip = getattr(ip, "ipv4_mapped", None) or ip
        if ip.is_loopback or ip.is_link_local or ip.is_unspecified:
            continue
        try:
            return socket.create_connection((str(ip), port), CONNECT_SECONDS)
        except OSError as error:
            failure = error
    raise failure


def _relay_both_ways(client: socket.socket, server: socket.socket) -> None:
    for end in (client, server):
        end.settimeout(None)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sender = threading.Thread(target=_copy_until_closed, args=(client, server), daemon=True)
    sender.start()
    _copy_until_closed(server, client)
    sender.join()


def _copy_until_closed(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(BUFFER_BYTES):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
