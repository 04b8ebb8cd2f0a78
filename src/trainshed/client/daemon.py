"""Finds the home's server, and starts one in the background when none is up."""

import fcntl
import os
import subprocess
import sys
import time
from urllib.parse import urlsplit

from trainshed.client.connection import Connection, Refused, ServerUnreachable
from trainshed.core.errors import UserError
from trainshed.core.job import Credentials
from trainshed.store.layout import Home
from trainshed.store.server_files import Address, read_address, read_keys, server_holds_lock

URL_VARIABLE = "TRAINSHED_URL"
KEY_VARIABLES = ("TRAINSHED_ACCESS_KEY", "TRAINSHED_SECRET_KEY")
TIMEOUT_SECONDS = 60
_POLL_SECONDS = 0.02


def find_server(home: Home) -> Connection | None:
    if url := os.environ.get(URL_VARIABLE):
        return _teams_server(url)
    address = read_address(home)
    if not (address and home.keys.exists() and server_holds_lock(home)):
        return None
    keys = read_keys(home)
    try:
        Connection(address, keys, timeout=TIMEOUT_SECONDS).call("trainshed", "Ping")
    except (ServerUnreachable, Refused):
        return None
    return Connection(address, keys)


def connect(home: Home) -> Connection:
    if connection := find_server(home):
        return connection
    home.create()
    with home.start_lock.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _start_or_await(home)


def stop_server(home: Home, connection: Connection) -> int:
    """Stops the server, and returns how many jobs are unfinished."""
    unfinished: int = connection.call("trainshed", "ShutDown")["unfinished_jobs"]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while server_holds_lock(home):
        if time.monotonic() > deadline:
            raise UserError(f"The server (process {connection.address.pid}) hasn't stopped.")
        time.sleep(_POLL_SECONDS)
    return unfinished


def _teams_server(url: str) -> Connection:
    try:
        parts = urlsplit(url)
        tls = parts.scheme == "https"
        if not (parts.hostname and parts.scheme in ("http", "https")):
            raise ValueError("it must be like https://host:port")
        address = Address(parts.hostname, parts.port or (443 if tls else 80), 0, tls)
        return Connection(
            address, Credentials(*(os.environ[name].strip() for name in KEY_VARIABLES))
        )
    except ValueError as error:
        raise UserError(f"{URL_VARIABLE} is {url}: {error}.") from None
    except KeyError as error:
        advice = "On the server's machine, `trainshed keys add NAME` prints all three."
        raise UserError(f"{URL_VARIABLE} is set, and {error.args[0]} isn't. {advice}") from None


def _start_or_await(home: Home) -> Connection:
    server = None
    with home.server_log.open("a+") as log:
        log_start = log.tell()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if connection := find_server(home):
                return connection
            if not server_holds_lock(home):
                if server is None:
                    server = subprocess.Popen(
                        [sys.executable, "-P", "-m", "trainshed", "serve", "--resume"],
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )
                elif server.poll() is not None:
                    log.seek(log_start)
                    raise UserError(f"The server didn't start.\n{log.read().strip()}")
            time.sleep(_POLL_SECONDS)
    raise UserError(f"The server doesn't answer. Its log is {home.server_log}.")
