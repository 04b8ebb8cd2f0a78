"""Gives each host a network namespace on a private bridge, and adds the ways out of it."""

import os
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from trainshed.core.plan import MultiNodeNetwork, Peer, PortForward, Tunnel
from trainshed.supervisor.network.netlink import Links
from trainshed.supervisor.network.relay import accept_forever, forward, proxy
from trainshed.supervisor.sandbox.namespaces import NetworkNamespace

# Addresses here hide the same ones outside, so this is a range that few networks use.
SUBNET = "10.251.0.0"
PREFIX = 22
# slirp4netns fixes the next two.
GATEWAY = "10.251.0.2"
NAME_SERVER = "10.251.0.3"
ROUTER = "10.251.0.1"
INTERFACE = "eth0"
BRIDGE = "bridge"
TAP = "tap"
MTU = 65520
PROXY_PORT = 43128
# The tunnel's own TCP deals with congestion, so pacing inside it, as BBR does, only costs time.
TUNNEL_CONGESTION_CONTROL = "reno"  # every kernel has it


class NodeNetwork:
    """Leaves a host on its node's own network, from which it reaches peers on other nodes."""

    def __init__(self, peers: Sequence[Peer]) -> None:
        self.namespaces: dict[str, NetworkNamespace] = {}
        self._addresses = {peer.host: peer.address for peer in peers}

    def etc_files(self, host: str) -> dict[str, str]:
        resolver = Path("/etc/resolv.conf")
        return _etc_files(host, self._addresses, resolver.read_text() if resolver.exists() else "")


class Network:
    """Joins the hosts' namespaces with a bridge. It has no way out until one is added."""

    def __init__(
        self, hosts: Sequence[str], multi_node_network: MultiNodeNetwork | None = None
    ) -> None:
        self._bridge_namespace = NetworkNamespace()
        self._bridge_links = Links(self._bridge_namespace)
        self._bridge_links.add_bridge(BRIDGE)
        self._peers = multi_node_network.peers if multi_node_network else []
        self.namespaces = {host: NetworkNamespace() for host in hosts}
        self.addresses = {
            host: f"10.251.{1 + index // 250}.{1 + index % 250}"
            for index, host in enumerate([peer.host for peer in self._peers] or hosts)
        }
        self._links = {host: Links(namespace) for host, namespace in self.namespaces.items()}
        for host, links in self._links.items():
            self._bridge_links.add_veth(host, INTERFACE, self.namespaces[host], MTU)
            self._bridge_links.attach_to_bridge(host, BRIDGE, MTU)
            links.bring_up("lo")
            links.bring_up(INTERFACE)
            links.add_address(INTERFACE, self.addresses[host], PREFIX)
        self._gateway_ready: int | None = None  # a pipe that slirp4netns writes to

    def etc_files(self, host: str) -> dict[str, str]:
        # With no way out, look-ups are refused at once instead of timing out.
        resolver = f"nameserver {'127.0.0.1' if self._gateway_ready is None else NAME_SERVER}\n"
        return _etc_files(host, self.addresses, resolver)

    def add_tunnel(self, tunnel: Tunnel) -> None:
        """Routes traffic for hosts on other nodes through a tunnel in the bridge namespace."""
        from trainshed.supervisor.network.tunnel import TunnelEnd  # ssl is slow to import

        far = [peer for peer in self._peers if peer.host not in self.namespaces]
        nodes = {peer.certificate: peer for peer in far}.values()
        devices = TunnelEnd(tunnel, nodes, self._bridge_namespace).device_names
        self._bridge_links.add_address(BRIDGE, ROUTER, PREFIX)
        for name in (BRIDGE, *devices.values()):
            self._bridge_links.set_mtu(name, MTU)
            self._bridge_links.forward_from(name)
        for peer in far:
            address = self.addresses[peer.host]
            self._bridge_links.add_route_through(address, devices[peer.certificate])
            for links in self._links.values():
                links.add_route(address, 32, ROUTER, TUNNEL_CONGESTION_CONTROL)

    def add_forward(self, route: PortForward) -> None:
        self._serve(route.port, partial(forward, address=(route.to_host, route.to_port)))

    def add_proxy(self) -> dict[str, str]:
        """Starts an HTTP proxy, and returns the variables that point the hosts at it."""
        self._serve(PROXY_PORT, proxy)
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        return dict.fromkeys(names, f"http://127.0.0.1:{PROXY_PORT}")

    def add_gateway(self, slirp: str) -> None:
        """Starts slirp4netns, which gives the hosts outbound access after `await_gateway`."""
        self._gateway_ready, ready_writer = os.pipe()
        parent_pipe, _held_until_we_exit = os.pipe()
        subprocess.Popen(
            [
                *(
                    slirp,
                    f"--cidr={SUBNET}/{PREFIX}",
                    f"--mtu={MTU}",
                    "--disable-host-loopback",
                ),
                *(f"--ready-fd={ready_writer}", f"--exit-fd={parent_pipe}"),
                *("--netns-type=path", f"/proc/self/fd/{self._bridge_namespace.fd}", TAP),
            ],
            pass_fds=(ready_writer, parent_pipe, self._bridge_namespace.fd),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        os.close(ready_writer)

    def await_gateway(self) -> None:
        """Waits for the gateway, if there is one, and routes the hosts through it."""
        if self._gateway_ready is None:
            return
        if not os.read(self._gateway_ready, 1):
            raise OSError(
                'slirp4netns failed; set outbound = "proxy" under [sandbox] to do without'
            )
        self._bridge_links.attach_to_bridge(TAP, BRIDGE, MTU)
        for links in self._links.values():
            links.add_route("0.0.0.0", 0, GATEWAY)
            # A cloud machine's metadata service hands out that machine's real credentials.
            links.add_unreachable_route("169.254.0.0", 16)

    def _serve(self, port: int, handle: Callable[[socket.socket], None]) -> None:
        for namespace in self.namespaces.values():
            listener = namespace.call(
                lambda: socket.create_server(("127.0.0.1", port), backlog=256)
            )
            accept_forever(listener, handle)


def _etc_files(host: str, addresses: Mapping[str, str], resolver: str) -> dict[str, str]:
    peers = "".join(f"{address} {name}\n" for name, address in addresses.items())
    return {
        "/etc/hostname": f"{host}\n",
        "/etc/hosts": f"127.0.0.1 localhost\n{peers}",
        "/etc/resolv.conf": resolver,
    }
