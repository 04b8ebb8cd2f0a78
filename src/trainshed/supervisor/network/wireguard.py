"""wireguard-go in the bridge namespace, which has no route out, so we carry its packets."""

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
PATIENCE_SECONDS = 30

Endpoint = tuple[str, int]


def start_wireguard(
    tunnel: Tunnel,
    far: Mapping[str, Peer],
    bridge_namespace: NetworkNamespace,
    bubblewrap: str,
    folder: Path,
) -> None:
    """`far` has the hosts on other nodes, by their addresses in the job."""
    outside = socket.socket(fileno=tunnel.socket_fd)
    stand_ins = {
        (peer.address, peer.port): bridge_namespace.call(_stand_in) for peer in far.values()
    }
    settings = [f"private_key={tunnel.private_key}", f"listen_port={PORT}"]
    for (address, port), stand_in in stand_ins.items():
        there = {ip: p for ip, p in far.items() if (p.address, p.port) == (address, port)}
        settings += [
            f"public_key={next(iter(there.values())).public_key}",
            f"endpoint=127.0.0.1:{stand_in.getsockname()[1]}",
            *(f"allowed_ip={ip}/32" for ip in there),
        ]
        threading.Thread(
            target=_carry_out, args=(stand_in, outside, (address, port)), daemon=True
        ).start()
    threading.Thread(target=_carry_in, args=(_roomy(outside), stand_ins), daemon=True).start()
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
    return started.get(timeout=PATIENCE_SECONDS)


def _configure(process: subprocess.Popen[bytes], folder: Path, settings: list[str]) -> None:
    # By way of a descriptor, since a socket's path may have only 107 bytes.
    path = f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/wireguard/{DEVICE}.sock"
    deadline = time.monotonic() + PATIENCE_SECONDS
    with socket.socket(socket.AF_UNIX) as control:
        while control.connect_ex(path):
            if process.returncode is not None or time.monotonic() > deadline:
                said = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
                raise OSError(f"wireguard-go didn't start: {said}")
            time.sleep(0.01)
        control.sendall("\n".join(["set=1", *settings, "", ""]).encode())
        if not (reply := control.recv(4096)).startswith(b"errno=0\n"):
            raise OSError(f"wireguard-go refused its settings: {reply.decode().strip()}")


def _stand_in() -> socket.socket:
    """What WireGuard takes for one other node."""
    stand_in = _roomy(socket.socket(type=socket.SOCK_DGRAM))
    stand_in.connect(("127.0.0.1", PORT))
    return stand_in


def _roomy(datagrams: socket.socket) -> socket.socket:
    datagrams.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    return datagrams


def _carry_out(stand_in: socket.socket, outside: socket.socket, node: Endpoint) -> None:
    while True:
        with suppress(OSError):  # a lost packet, which the job's TCP sends again
            while True:
                outside.sendto(stand_in.recv(2048), node)


def _carry_in(outside: socket.socket, stand_ins: Mapping[Endpoint, socket.socket]) -> None:
    while True:
        with suppress(OSError, KeyError):
            while True:
                packet, sender = outside.recvfrom(2048)
                stand_ins[sender].send(packet)
