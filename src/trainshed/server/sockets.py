"""The server's sockets. With TLS there is a plain one on loopback too, for local commands."""

import errno
import ipaddress
import os
import random
import re
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import structs

from trainshed.core.errors import UserError
from trainshed.store.server_files import LOOPBACK, Address, ServeOptions

# Below the kernel's ephemeral range, so no outgoing connection takes the port between restarts.
PORTS = range(20000, 32000)


@dataclass(frozen=True)
class ServerSockets:
    """The sockets that a server listens on, and the address that clients are given."""

    address: Address
    plain: socket.socket
    secure: socket.socket | None


def listen(options: ServeOptions, previous: Address | None) -> ServerSockets:
    """Opens the sockets, on the previous server's port unless the options name another."""
    _check(options)
    port = options.port
    if port is None and previous:
        port = previous.options.port or previous.port
    first = _bind(options.host, port)
    port = first.getsockname()[1]
    name = socket.gethostname() if options.host in ("0.0.0.0", "::") else options.host
    url = Address(name, port, 0, tls=bool(options.tls_cert)).url
    is_public = options.tls_cert or not _is_loopback(options.host)
    public_url = (options.url or "").rstrip("/") or (url if is_public else None)
    address = Address(
        options.host, port, os.getpid(), False, public_url, structs.replace(options, port=port)
    )
    if not options.tls_cert:
        return ServerSockets(address, first, None)
    plain = _bind(LOOPBACK, previous.port if previous and previous.port != port else None)
    return ServerSockets(
        structs.replace(address, host=LOOPBACK, port=plain.getsockname()[1]), plain, first
    )


def own_certificate(options: ServeOptions) -> str | None:
    """Returns the first certificate in the server's file, without the key that may be there too."""
    if not options.tls_cert:
        return None
    text = Path(options.tls_cert).read_text(errors="replace")
    return str(
        re.findall(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text, re.S)[0]
    )


def _check(options: ServeOptions) -> None:
    """Raises UserError if the options can't work, or would send plain HTTP over a network."""
    if options.tls_key and not options.tls_cert:
        raise UserError("--tls-key goes with --tls-cert.")
    if options.url and not (
        (parts := urlsplit(options.url)).scheme in ("http", "https") and parts.hostname
    ):
        raise UserError("--url must be like https://host:port.")
    if options.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                options.tls_cert, options.tls_key, ""
            )
        except OSError as error:
            raise UserError(
                f"Can't use the certificate {options.tls_cert}: {error}. It must be in PEM, with "
                "its own unencrypted key in the same file or in --tls-key."
            ) from None
    elif not (options.insecure_http or _is_loopback(options.host)):
        raise UserError(
            f"On {options.host}, plain HTTP would show your data and sign-ins to the network. Give "
            "--tls-cert and --tls-key or, on a network that you trust, --insecure-http."
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _bind(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in random.sample(PORTS, 50) if port is None else [port]:
        try:
            return socket.create_server((host, candidate), family=family, backlog=1024)
        except OSError as error:
            if port is None and error.errno == errno.EADDRINUSE:
                continue
            raise UserError(
                f"Can't listen on {host} port {candidate}: {str(error).partition(' (while')[0]}. "
                "Choose another with `trainshed serve --port N`; it is remembered."
            ) from error
    raise UserError("Found no free port. Name one with `trainshed serve --port N`.")
