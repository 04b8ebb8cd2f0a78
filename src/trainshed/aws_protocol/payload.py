"""Reads a request's body, which is decoded and checked against its signature on the way."""

import hashlib
from collections.abc import Iterable, Iterator

from trainshed.aws_protocol.errors import AwsError, WireError, WireErrorKind

MAX_DOCUMENT_BYTES = 4 << 20
MAX_INVOCATION_BYTES = 6 << 20
MAX_NESTING = 64


class Payload:
    """Gives a request's body, either streamed once or read whole.

    Trust none of it until it has ended without an error.
    """

    def __init__(
        self, blocks: Iterable[bytes], length: int | None, trailers: dict[str, str] | None = None
    ) -> None:
        self.length = length  # as declared
        self.trailers = {} if trailers is None else trailers  # complete once the body has ended
        self._blocks = blocks
        self._whole: bytes | None = None

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._blocks if self._whole is None else [self._whole])

    def read(self, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
        if self._whole is None:
            _check_size(self.length or 0, limit)
            whole = bytearray()
            for block in self._blocks:
                whole += block
                _check_size(len(whole), limit)
            self._whole = bytes(whole)
        return self._whole


def matching_sha256(blocks: Iterable[bytes], expected: str) -> Iterator[bytes]:
    """Yields the blocks, and raises at their end if they don't have the expected hash."""
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
        yield block
    if digest.hexdigest() != expected.lower():
        raise AwsError(
            "XAmzContentSHA256Mismatch",
            "The provided 'x-amz-content-sha256' header does not match what was computed.",
        )


def nested_too_deeply() -> WireError:
    return WireError(
        WireErrorKind.MALFORMED_BODY, f"The request nests more than {MAX_NESTING} levels."
    )


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise WireError(
            WireErrorKind.BODY_TOO_LARGE, f"The request body is larger than {limit >> 20} MiB."
        )
