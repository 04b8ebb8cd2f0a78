"""Makes the few rtnetlink requests that a job's network takes.

Importing pyroute2 would double a job's start time, and `ip` is missing from many containers.
"""

import fcntl
import os
import socket
import struct

from trainshed.supervisor.sandbox.namespaces import NetworkNamespace

RTM_NEWLINK = 16
RTM_NEWADDR = 20
RTM_NEWROUTE = 24
NLM_F_REQUEST = 0x1
NLM_F_ACK = 0x4
NLM_F_CREATE = 0x400
IFLA_IFNAME = 3
IFLA_MTU = 4
IFLA_MASTER = 10
IFLA_LINKINFO = 18
IFLA_NET_NS_FD = 28
IFLA_INFO_KIND = 1
IFLA_INFO_DATA = 2
VETH_INFO_PEER = 1
IFLA_AF_SPEC = 26
IFLA_INET_CONF = 1
IPV4_DEVCONF_FORWARDING = 1
IFA_LOCAL = 2
RTA_DST = 1
RTA_OIF = 4
RTA_GATEWAY = 5
RTA_METRICS = 8
RTAX_CC_ALGO = 16
RT_TABLE_MAIN = 254
RTPROT_BOOT = 3
RTN_UNICAST = 1
RTN_UNREACHABLE = 7
IFF_UP = 0x1
SIOCGIFINDEX = 0x8933


class Links:
    """Configures the interfaces and routes of one network namespace."""

    def __init__(self, namespace: NetworkNamespace) -> None:
        self._socket = namespace.call(lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW))

    def add_bridge(self, name: str) -> None:
        kind = _attribute(IFLA_LINKINFO, _attribute(IFLA_INFO_KIND, b"bridge"))
        self._request(RTM_NEWLINK, _link(name) + kind)

    def add_veth(self, name: str, far_name: str, far: NetworkNamespace, mtu: int) -> None:
        size = _number(IFLA_MTU, mtu)
        peer = _link(far_name, up=False) + size + _number(IFLA_NET_NS_FD, far.fd)
        veth = _attribute(IFLA_INFO_KIND, b"veth")
        veth += _attribute(IFLA_INFO_DATA, _attribute(VETH_INFO_PEER, peer))
        self._request(RTM_NEWLINK, _link(name) + size + _attribute(IFLA_LINKINFO, veth))

    def bring_up(self, name: str) -> None:
        self._request(RTM_NEWLINK, _link(name))

    def set_mtu(self, name: str, mtu: int) -> None:
        self._request(RTM_NEWLINK, _link(name) + _number(IFLA_MTU, mtu))

    def attach_to_bridge(self, name: str, bridge: str, mtu: int) -> None:
        """Makes an interface a bridge's port.

        The bridge silently drops frames larger than `mtu`.
        """
        settings = _number(IFLA_MTU, mtu) + _number(IFLA_MASTER, self._index(bridge))
        self._request(RTM_NEWLINK, _link(name) + settings)

    def add_address(self, name: str, address: str, prefix: int) -> None:
        header = struct.pack("BBBBI", socket.AF_INET, prefix, 0, 0, self._index(name))
        self._request(RTM_NEWADDR, header + _address(IFA_LOCAL, address))

    def forward_from(self, name: str) -> None:
        """Turns on IP forwarding for an interface. Many containers make /proc/sys read-only."""
        setting = _attribute(IFLA_INET_CONF, _number(IPV4_DEVCONF_FORWARDING, 1))
        settings = _attribute(IFLA_AF_SPEC, _attribute(socket.AF_INET, setting))
        self._request(RTM_NEWLINK, _link(name) + settings)

    def add_route(
        self, network: str, prefix: int, gateway: str, congestion_control: str | None = None
    ) -> None:
        way = _address(RTA_DST, network) + _address(RTA_GATEWAY, gateway)
        if congestion_control:
            name = congestion_control.encode() + b"\0"
            way += _attribute(RTA_METRICS, _attribute(RTAX_CC_ALGO, name))
        self._request(RTM_NEWROUTE, _route(prefix, RTN_UNICAST) + way)

    def add_route_through(self, address: str, name: str) -> None:
        way = _address(RTA_DST, address) + _number(RTA_OIF, self._index(name))
        self._request(RTM_NEWROUTE, _route(32, RTN_UNICAST) + way)

    def add_unreachable_route(self, network: str, prefix: int) -> None:
        self._request(RTM_NEWROUTE, _route(prefix, RTN_UNREACHABLE) + _address(RTA_DST, network))

    def _index(self, name: str) -> int:
        reply = fcntl.ioctl(self._socket, SIOCGIFINDEX, struct.pack("40s", name.encode()))
        return int(struct.unpack_from("i", reply, 16)[0])

    def _request(self, kind: int, body: bytes) -> None:
        flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE
        self._socket.send(struct.pack("IHHII", 16 + len(body), kind, flags, 0, 0) + body)
        (error,) = struct.unpack_from("i", self._socket.recv(8192), 16)
        if error:
            raise OSError(-error, f"setting up the job's network: {os.strerror(-error)}")


def _link(name: str, up: bool = True) -> bytes:
    header = struct.pack("BxHiII", socket.AF_UNSPEC, 0, 0, IFF_UP if up else 0, IFF_UP)
    return header + _attribute(IFLA_IFNAME, name.encode() + b"\0")


def _route(prefix: int, kind: int) -> bytes:
    return struct.pack("8BI", socket.AF_INET, prefix, 0, 0, RT_TABLE_MAIN, RTPROT_BOOT, 0, kind, 0)


def _number(kind: int, value: int) -> bytes:
    return _attribute(kind, struct.pack("I", value))


def _address(kind: int, address: str) -> bytes:
    return _attribute(kind, socket.inet_aton(address))


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + b"\0" * (-len(value) % 4)
