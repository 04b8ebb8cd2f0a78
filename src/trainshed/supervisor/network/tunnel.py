"""Carries a job's IP packets between nodes, over TCP connections that TLS has authenticated.

Each other node has a TUN device in the bridge namespace, and one connection in each direction.
Batches of 64 KiB packets make that fast, and TCP carries them over a network with any MTU.
"""

import fcntl
import os
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

from trainshed.core.plan import Peer, Tunnel
from trainshed.supervisor.network.relay import accept_forever
from trainshed.supervisor.sandbox.namespaces import NetworkNamespace

TUNSETIFF = 0x400454CA
TUNSETOFFLOAD = 0x400454D0
IFF_TUN = 0x0001
IFF_NO_PI = 0x1000
IFF_VNET_HDR = 0x4000
TUN_F_CSUM = 0x01
MAX_FRAME_BYTES = 2**17  # a packet, with its length and its virtio header
BATCH_BYTES = 2**18  # small enough to stay in the processor's cache
HANDSHAKE_SECONDS = 30
RETRY_SECONDS = 0.5
SILENCE_MILLISECONDS = 15_000
_LENGTH = struct.Struct("!I")


class TunnelEnd:
    """Sends this node's packets to the other nodes, and takes in theirs."""

    def __init__(
        self, tunnel: Tunnel, nodes: Collection[Peer], bridge_namespace: NetworkNamespace
    ) -> None:
        """Takes one peer for each other node."""
        self._encrypted = tunnel.encrypted
        self._client = tls_context(ssl.PROTOCOL_TLS_CLIENT, tunnel, nodes)
        self._server = tls_context(ssl.PROTOCOL_TLS_SERVER, tunnel, nodes)
        self._server.num_tickets = 0  # the client never reads, so they would pile up unread
        self._devices: dict[bytes, int] = {}  # by the node's certificate
        self.device_names = {node.certificate: f"node{n}" for n, node in enumerate(nodes)}
        for node in nodes:
            device = _open_device(self.device_names[node.certificate], bridge_namespace)
            self._devices[ssl.PEM_cert_to_DER_cert(node.certificate)] = device
            threading.Thread(target=self._send, args=(device, node), daemon=True).start()
        accept_forever(socket.socket(fileno=tunnel.socket_fd), self._receive)

    def _send(self, device: int, node: Peer) -> None:
        """Sends a device's packets to its node. It connects at the first, and after each fault."""
        batches = _batches_from(device)
        batch = next(batches)
        while True:
            # What a broken connection loses, the job's own TCP sends again.
            with suppress(OSError), self._connect(node) as connection:
                if connection.getpeercert(True) != ssl.PEM_cert_to_DER_cert(node.certificate):
                    raise ssl.SSLCertVerificationError("another node has answered")
                self._end_handshake(connection)
                while True:
                    connection.sendall(batch)
                    batch = next(batches)
            time.sleep(RETRY_SECONDS)

    def _connect(self, node: Peer) -> ssl.SSLSocket:
        with socket.create_connection((node.address, node.port), HANDSHAKE_SECONDS) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # After a partition, a new connection is quicker than the old one's longest pause.
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SILENCE_MILLISECONDS)
            return self._client.wrap_socket(plain)

    def _receive(self, accepted: socket.socket) -> None:
        """Writes the packets of one connection to the device of the node that made it."""
        accepted.settimeout(HANDSHAKE_SECONDS)
        with self._server.wrap_socket(accepted, server_side=True) as connection:
            device = self._devices[connection.getpeercert(True) or b""]
            self._end_handshake(connection)
            for packet in _packets_from(connection):
                with suppress(OSError):  # the device isn't up yet
                    os.write(device, packet)

    def _end_handshake(self, connection: ssl.SSLSocket) -> None:
        """Readies a connection for packets. Without encryption, it goes on as plain TCP."""
        if not self._encrypted:
            connection.unwrap()
        connection.settimeout(None)


def _batches_from(device: int) -> Iterator[memoryview]:
    """Yields batches of the packets that wait in a device, each packet after its length."""
    buffer = memoryview(bytearray(BATCH_BYTES + MAX_FRAME_BYTES))
    waiting = select.poll()
    waiting.register(device, select.POLLIN)
    while waiting.poll():
        end = 0
        with suppress(BlockingIOError):
            while end < BATCH_BYTES:
                size = os.readv(device, [buffer[end + _LENGTH.size :]])
                _LENGTH.pack_into(buffer, end, size)
                end += _LENGTH.size + size
        yield buffer[:end]


def _packets_from(connection: socket.socket) -> Iterator[memoryview]:
    """Yields the packets that arrive on a connection, until it closes."""
    buffer = memoryview(bytearray(BATCH_BYTES + MAX_FRAME_BYTES))
    start = end = 0
    while received := connection.recv_into(buffer[end:]):
        end += received
        while (body := start + _LENGTH.size) <= end:
            following = body + _LENGTH.unpack_from(buffer, start)[0]
            if following > end:
                break
            yield buffer[body:following]
            start = following
        if start == end or start >= BATCH_BYTES:
            buffer[: end - start] = buffer[start:end]
            start, end = 0, end - start


def tls_context(protocol: int, tunnel: Tunnel, nodes: Collection[Peer]) -> ssl.SSLContext:
    """Returns a TLS context that trusts the attempt's other nodes, and no one else."""
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata="".join(node.certificate for node in nodes))
    with os.fdopen(os.memfd_create("identity"), "w") as identity:  # ssl reads only files
        identity.write(tunnel.identity)
        identity.flush()
        context.load_cert_chain(f"/proc/self/fd/{identity.fileno()}")
    return context


def _open_device(name: str, namespace: NetworkNamespace) -> int:
    """Makes a TUN device in the namespace, and returns its descriptor."""
    device = namespace.call(lambda: os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK))
    flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), flags))
    # The connection has checksums of its own, so neither kernel need compute a packet's.
    fcntl.ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM)
    return device
