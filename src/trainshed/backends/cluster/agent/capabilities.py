"""The probe, which finds out what this node can do."""

import os
import shutil
from importlib.metadata import version

from msgspec import json

from trainshed.backends.cluster.messages import PROTOCOL, NodeCapabilities
from trainshed.config import SandboxConfig
from trainshed.executor.sandbox_probe import SandboxProbe
from trainshed.store.layout import Home
from trainshed.supervisor.sandbox.namespaces import identity_of


def own_version() -> str:
    """Returns the version that the server and its nodes must agree on."""
    return f"{version('trainshed')}+{PROTOCOL}"


def find_wireguard() -> str | None:
    """Finds wireguard-go on PATH, also under Debian's name for it."""
    return shutil.which("wireguard-go") or shutil.which("wireguard")


def print_capabilities() -> None:
    home = Home.from_environment()
    home.create()
    limitation = SandboxProbe(home).problem(SandboxConfig())
    errors = {
        "there is no sandbox": limitation,
        "wireguard-go isn't on PATH": not find_wireguard(),
        "/dev/net/tun can't be opened": not os.access("/dev/net/tun", os.R_OK | os.W_OK),
    }
    tunnel = next((text for text, holds in errors.items() if holds), None)
    capabilities = NodeCapabilities(
        own_version(), identity_of("net"), limitation.cause if limitation else None, tunnel
    )
    print(json.encode(capabilities).decode())
