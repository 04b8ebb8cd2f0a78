"""Decodes S3's aws-chunked uploads: chunks that may be signed, then optional trailers."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from trainshed.aws_protocol.auth.signing import (
    ALGORITHM,
    Signer,
    same_signature,
    sha256_hex,
    to_bytes,
)
from trainshed.aws_protocol.errors import AwsError, WireError, WireErrorKind

_MAX_LINE_BYTES = 1024
_MAX_TRAILERS = 16
_CHUNK_HEAD = re.compile(r"([0-9a-fA-F]{1,16})(?:;chunk-signature=(.*))?")
_EMPTY_HASH = sha256_hex(b"")


class SignatureChain:
    """Checks the signatures of an upload's chunks and trailers.

    Each signature covers the one before, starting from the request's own.
    """

    def __init__(self, signer: Signer, seed: str) -> None:
        self._signer = signer
        self._previous = seed

    def check_chunk(self, content_hash: str, signature: str) -> None:
        self._check(signature, "PAYLOAD", _EMPTY_HASH, content_hash)

    def check_trailers(self, trailers: dict[str, str], signature: str) -> None:
        text = "".join(f"{name}:{value}\n" for name, value in sorted(trailers.items()))
        self._check(signature, "TRAILER", sha256_hex(to_bytes(text)))

    def _check(self, signature: str, kind: str, *hashes: str) -> None:
        self._previous = self._signer.sign(f"{ALGORITHM}-{kind}", self._previous, *hashes)
        if not same_signature(self._previous, signature):
            raise WireError(
                WireErrorKind.WRONG_SIGNATURE, "The signature of a chunk does not match."
            )


def decode_chunks(
    blocks: Iterable[bytes], length: int, trailers: dict[str, str], chain: SignatureChain | None
) -> Iterator[bytes]:
    """Yields the content, which must be `length` bytes long, and then fills `trailers`."""
    reader = _Reader(blocks)
    while True:
        head = _CHUNK_HEAD.fullmatch(reader.line() or "")
        if not head:
            raise _incomplete("a chunk's size is missing")
        size = int(head[1], 16)
        length -= size
        if length < 0 or (size == 0 and length > 0):
            raise _incomplete("its size differs from x-amz-decoded-content-length")
        digest = hashlib.sha256()
        for piece in reader.take(size):
            if chain:
                digest.update(piece)
            yield piece
        if chain:
            chain.check_chunk(digest.hexdigest(), head[2] or "")
        if size == 0:
            break
        if reader.line() != "":
            raise _incomplete("a chunk is longer than it says")
    trailers.update(_read_trailers(reader))
    signature = trailers.pop("x-amz-trailer-signature", "")
    if chain and (trailers or signature):
        chain.check_trailers(trailers, signature)


class _Reader:
    """Reads lines and runs of bytes from a stream of blocks."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self._block = b""
        self._position = 0

    def line(self) -> str | None:
        """Returns the next line without its ending, or None at the end of the body."""
        line = b""
        while not line.endswith(b"\n") and self._fill():
            end = self._block.find(b"\n", self._position) + 1 or len(self._block)
            line += self._block[self._position : end]
            self._position = end
            if len(line) > _MAX_LINE_BYTES:
                raise _incomplete("a line is too long")
        return line.decode("latin-1").rstrip("\r\n") if line else None

    def take(self, size: int) -> Iterator[bytes]:
        while size:
            if not self._fill():
                raise _incomplete("it ends inside a chunk")
            piece = self._block[self._position : self._position + size]
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def _fill(self) -> bool:
        while self._position == len(self._block):
            block = next(self._blocks, None)
            if block is None:
                return False
            self._block, self._position = block, 0
        return True


def _read_trailers(reader: _Reader) -> dict[str, str]:
    trailers: dict[str, str] = {}
    for _ in range(_MAX_TRAILERS):
        line = reader.line()
        if line is None:
            return trailers
        name, colon, value = line.partition(":")
        if colon:
            trailers[name.strip().lower()] = value.strip()
        elif line:
            break
    raise AwsError("MalformedTrailerError", "The request's trailing data is not well-formed.")


def _incomplete(why: str) -> AwsError:
    return AwsError("IncompleteBody", f"The aws-chunked body is not complete: {why}.")
