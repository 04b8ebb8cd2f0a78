"""Relays plain connections over TLS, with asyncio since two threads can't share a TLS socket."""

import asyncio
import socket
import ssl
from contextlib import suppress

BLOCK_BYTES = 256 * 1024


def relay(listener: socket.socket, server: tuple[str, int], tls: ssl.SSLContext) -> None:
    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(*server, ssl=tls)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        writer.close()

    async def serve() -> None:
        await (await asyncio.start_server(join, sock=listener)).serve_forever()

    asyncio.run(serve())


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while block := await source.read(BLOCK_BYTES):
            sink.write(block)
            await sink.drain()
    sink.close()
