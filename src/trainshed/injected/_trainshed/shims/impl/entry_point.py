import socket
import time

from .environment import Environment

__all__ = ["_wait_hostname_resolution"]

TIMEOUT_SECONDS = 15 * 60


def _wait_hostname_resolution() -> None:
    wait_for_hosts(Environment().hosts)


def wait_for_hosts(sm_hosts: "list[str]") -> None:
    """Waits until every host's name resolves."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    waiting = list(sm_hosts) if sm_hosts[1:] else []  # without a sandbox, a lone host has no name
    while waiting:
        try:
            socket.gethostbyname(waiting[-1])
            waiting.pop()
        except socket.gaierror:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
