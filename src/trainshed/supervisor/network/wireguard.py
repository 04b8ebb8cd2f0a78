"""Runs wireguard-go in the bridge namespace, and relays its packets, as that has no route out."""

import os
import socket
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from trainshed.core.plan import Peer, Tunnel
from trainshed.supervisor.sandbox.namespaces import NetworkNamespace

DEVICE = "wg0"
PORT = 51820  # inside the bridge namespace
BUFFER_BYTES = 4 * 2**20
START_TIMEOUT_SECONDS = 30

Endpoint = tuple[str, int]


def start_wireguard(
    tunnel: Tunnel,
    remote_hosts: Mapping[str, Peer],
    bridge_namespace: NetworkNamespace,
    bubblewrap: str,
    folder: Path,
) -> None:
    """Starts the tunnel to `remote_hosts`, which are keyed by their addresses in the job."""
    outside = socket.socket(fileno=tunnel.socket_fd)
    peer_sockets = {
        (peer.address, peer.port): bridge_namespace.call(_new_peer_socket)
        for peer in remote_hosts.values()
    }
    settings = [f"private_key={tunnel.private_key}", f"listen_port={PORT}"]
    for (address, port), peer_socket in peer_sockets.items():
        there = {ip: p for ip, p in remote_hosts.items() if (p.address, p.port) == (address, port)}
        settings += [
            f"public_key={next(iter(there.values())).public_key}",
            f"endpoint=127.0.0.1:{peer_socket.getsockname()[1]}",
            *(f"allowed_ip={ip}/32" for ip in there),
        ]
        threading.Thread(
            target=_relay_out, args=(peer_socket, outside, (address, port)), daemon=True
        ).start()
    threading.Thread(
        target=_relay_in, args=(_with_large_buffer(outside), peer_sockets), daemon=True
    ).start()
    _configure(_launch(tunnel.program, bridge_namespace, bubblewrap, folder), folder, settings)


def _launch(
    program: str, bridge_namespace: NetworkNamespace, bubblewrap: str, folder: Path
) -> subprocess.Popen[bytes]:
    folder.mkdir()
    command = [
        *(bubblewrap, "--die-with-parent", "--cap-add", "CAP_NET_ADMIN", "--ro-bind", "/", "/"),
        # Its control socket has a fixed path, which only the machine's root may write to.
        *("--dev-bind", "/dev", "/dev", "--bind", str(folder), os.path.realpath("/var/run")),
        *(program, "--foreground", DEVICE),
    ]
    started: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def parent() -> None:  # it dies with the thread that started it, so that one stays
        bridge_namespace.enter()
        with (folder / "log").open("wb") as log:
            started.put(process := subprocess.Popen(command, stdout=log, stderr=log, env={}))
        process.wait()

    threading.Thread(target=parent, daemon=True).start()
    return started.get(timeout=START_TIMEOUT_SECONDS)


def _configure(process: subprocess.Popen[bytes], folder: Path, settings: list[str]) -> None:
    # By way of a descriptor, since a socket's path may have only 107 bytes.
    path = f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/wireguard/{DEVICE}.sock"
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    with socket.socket(socket.AF_UNIX) as control:
        while control.connect_ex(path):
            if process.returncode is not None or time.monotonic() > deadline:
                said = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
                raise OSError(f"wireguard-go didn't start: {said}")
            time.sleep(0.01)
        control.sendall("\n".join(["set=1", *settings, "", ""]).encode())
        if not (reply := control.recv(4096)).startswith(b"errno=0\n"):
            raise OSError(f"wireguard-go refused its settings: {reply.decode().strip()}")


def _new_peer_socket() -> socket.socket:
    """Returns a local UDP socket that WireGuard uses as the endpoint of one other node."""
    peer_socket = _with_large_buffer(socket.socket(type=socket.SOCK_DGRAM))
    peer_socket.connect(("127.0.0.1", PORT))
    return peer_socket


def _with_large_buffer(datagrams: socket.socket) -> socket.socket:
    datagrams.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    return datagrams


def _relay_out(peer_socket: socket.socket, outside: socket.socket, node: Endpoint) -> None:
    while True:
        with suppress(OSError):  # a lost packet, which the job's TCP sends again
            while True:
                outside.sendto(peer_socket.recv(2048), node)


def _relay_in(outside: socket.socket, peer_sockets: Mapping[Endpoint, socket.socket]) -> None:
    while True:
        with suppress(OSError, KeyError):
            while True:
                packet, sender = outside.recvfrom(2048)
                peer_sockets[sender].send(packet)
