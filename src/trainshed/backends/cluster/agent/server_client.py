"""A node agent's calls to the server.

They are safe to repeat, and are repeated until it answers.
"""

import http.client
import socket
import ssl
import threading
import time
from urllib.parse import urlencode, urlsplit

from msgspec import json

from trainshed.backends.cluster.messages import NODE_PATH, AgentBootstrap
from trainshed.core.errors import Problem, UserError
from trainshed.store.server_files import LOOPBACK, Address

RETRY_SECONDS = 0.25
CONNECT_SECONDS = 2
TIMEOUT_SECONDS = 10
GIVE_UP_SECONDS = 7 * 86_400


class AttemptGone(Exception):
    """The attempt is over, or has gone on without this node."""


class ServerClient:
    """Calls the server, over one connection for each thread."""

    def __init__(self, bootstrap: AgentBootstrap) -> None:
        self.attempt_gone = threading.Event()
        self._token = bootstrap.token
        url = urlsplit(bootstrap.url)
        self._host_and_port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
        self._tls = _trusting(bootstrap.certificate) if url.scheme == "https" else None
        self._local = threading.local()

    def call(
        self, name: str, body: bytes = b"", /, timeout: float | None = 120, **query: object
    ) -> bytes:
        """Repeats a call until it succeeds. Raises AttemptGone, or UserError if it is refused."""
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while not self.attempt_gone.is_set():
            if (reply := self.try_once(name, body, timeout, query)) is not None:
                return reply
            if time.monotonic() > deadline:
                self.attempt_gone.set()
            self.attempt_gone.wait(RETRY_SECONDS)
        raise AttemptGone

    def try_once(
        self, name: str, body: bytes, timeout: float | None, query: dict[str, object]
    ) -> bytes | None:
        """Makes a call once. Returns None if it failed."""
        connection = self._connection()
        try:
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(timeout)
            headers = {"authorization": f"Bearer {self._token}"}
            connection.request("POST", f"{NODE_PATH}/{name}?{urlencode(query)}", body, headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException):
            connection.close()
            return None
        if response.status == http.HTTPStatus.UNPROCESSABLE_ENTITY:  # it never will succeed
            raise UserError.of(json.decode(content, type=Problem))
        if response.status == http.HTTPStatus.GONE:
            self.attempt_gone.set()
        return content if response.status == http.HTTPStatus.OK else None

    def address_for_jobs(self) -> Address:
        """Returns the server's address for jobs. They speak plain HTTP, so TLS needs a relay."""
        if self._tls is None:
            return Address(*self._host_and_port, 0)
        from trainshed.backends.cluster.agent.tls_relay import relay

        listener = socket.create_server((LOOPBACK, 0), backlog=256)
        threading.Thread(
            target=relay, args=(listener, self._host_and_port, self._tls), daemon=True
        ).start()
        return Address(LOOPBACK, listener.getsockname()[1], 0)

    def _connection(self) -> http.client.HTTPConnection:
        if not hasattr(self._local, "connection"):
            self._local.connection = (
                http.client.HTTPSConnection(
                    *self._host_and_port, timeout=CONNECT_SECONDS, context=self._tls
                )
                if self._tls
                else http.client.HTTPConnection(*self._host_and_port, timeout=CONNECT_SECONDS)
            )
        return self._local.connection  # type: ignore[no-any-return]


def _trusting(certificate: str | None) -> ssl.SSLContext:
    """Makes a context that trusts that one certificate, whatever its signer and names."""
    if certificate is None:  # a proxy in front of the server has it
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=certificate)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.check_hostname = False
    return context
