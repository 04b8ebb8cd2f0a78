"""Receives a request's body, and checks it against the client's stated length and digests."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from trainshed.api.s3.checksums import (
    CHECKSUM_MEMBERS,
    DEFAULT_ALGORITHM,
    DIGEST_BYTES,
    Digest,
    checksum_of,
    supported_algorithm,
)
from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.service import Request
from trainshed.store.objects.blobs import NewBlob
from trainshed.store.objects.objects import ObjectStore
from trainshed.store.objects.types import Attributes, Checksum

MAX_UPLOAD_BYTES = 5 << 30
DIGEST_PARAMETERS = ("ContentMD5", "ChecksumAlgorithm", *CHECKSUM_MEMBERS)

_HEADER = "x-amz-checksum-"
_NOT_ALGORITHMS = {"ALGORITHM", "MODE", "TYPE"}


class StatedDigests:
    """Holds the MD5 and checksum that a client stated, and checks the body against them.

    Headers are parsed before the body is read, so that a malformed one is refused at once.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        self._md5 = None
        if (md5 := request.headers.get("content-md5")) is not None:
            self._md5 = _decode(md5, "MD5")
            if self._md5 is None:
                raise AwsError("InvalidDigest", "The Content-MD5 you specified was invalid.")
        trailers = request.headers.get("x-amz-trailer", "").lower().replace(",", " ").split()
        names = [name for name in (*request.headers, *trailers) if name.startswith(_HEADER)]
        algorithms = {name.removeprefix(_HEADER).upper() for name in names} - _NOT_ALGORITHMS
        if len(algorithms) > 1:
            raise AwsError(
                "InvalidRequest",
                "Expecting a single x-amz-checksum- header. Multiple checksum Types are not "
                "allowed.",
            )
        self._sent = supported_algorithm(algorithms.pop()) if algorithms else None
        self.algorithm: str | None = self._sent or request.get("ChecksumAlgorithm")
        if self._sent and _HEADER + self._sent.lower() in request.headers:
            self._stated_checksum(self._sent)

    def check(self, md5: str, checksum: Checksum) -> None:
        if self._md5 is not None and self._md5.hex() != md5:
            raise AwsError(
                "BadDigest", "The Content-MD5 you specified did not match what we received."
            )
        if self._sent and self._stated_checksum(self._sent) != base64.b64decode(checksum.value):
            raise wrong_checksum(self._sent)

    def _stated_checksum(self, algorithm: str) -> bytes:
        name = _HEADER + algorithm.lower()
        text = self._request.headers.get(name, self._request.payload.trailers.get(name))
        if text is None:
            raise AwsError("MalformedTrailerError", f"The trailer {name} did not follow the body.")
        if (digest := _decode(text, algorithm)) is None:
            raise AwsError("InvalidRequest", f"Value for {name} header is invalid.")
        return digest


@contextmanager
def receive(
    request: Request,
    store: ObjectStore,
    attributes: Attributes,
    required_algorithm: str | None = None,
) -> Iterator[tuple[NewBlob, Checksum]]:
    """Writes the body to a new file, checks it, and yields the file and its checksum.

    The file is removed unless it is stored inside the block.
    """
    _check_length(request)
    stated = StatedDigests(request)
    digest = Digest(stated.algorithm or required_algorithm or DEFAULT_ALGORITHM)
    if required_algorithm and digest.algorithm != required_algorithm:
        raise AwsError(
            "InvalidRequest",
            f"Checksum Type mismatch occurred, expected checksum Type: {required_algorithm.lower()}"
            f", actual checksum Type: {digest.algorithm.lower()}",
        )
    with store.write(digest.watch(_within_limit(request)), attributes) as blob:
        stated.check(blob.md5, digest.checksum())
        yield blob, digest.checksum()


def check_document(request: Request) -> None:
    """Checks an XML body against the digests that the client stated."""
    stated = StatedDigests(request)
    body = request.payload.read()
    md5 = hashlib.md5(body, usedforsecurity=False).hexdigest()
    stated.check(md5, checksum_of(stated.algorithm or DEFAULT_ALGORITHM, [body]))


def wrong_checksum(algorithm: str) -> AwsError:
    return AwsError(
        "BadDigest", f"The {algorithm} you specified did not match the calculated checksum."
    )


def _check_length(request: Request) -> None:
    length = request.payload.length
    if length is None and "transfer-encoding" not in request.headers:
        raise AwsError(
            "MissingContentLength", "You must provide the Content-Length HTTP header.", 411
        )
    if request.headers.get("x-amz-decoded-content-length", str(length)) != str(length):
        # Otherwise the chunks' framing would be stored as content.
        raise AwsError(
            "InvalidRequest",
            "An aws-chunked body needs Signature Version 4 and a STREAMING- value in "
            "x-amz-content-sha256.",
        )
    _check_size(length or 0)


def _within_limit(request: Request) -> Iterator[bytes]:
    size = 0
    for block in request.payload:
        size += len(block)
        _check_size(size)
        yield block


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise AwsError(
            "EntityTooLarge",
            f"Your proposed upload exceeds the maximum allowed size, {MAX_UPLOAD_BYTES >> 30} GiB. "
            "Upload it in parts.",
        )


def _decode(text: str, algorithm: str) -> bytes | None:
    """Decodes a base64 digest, or returns None if it is malformed or has the wrong length."""
    try:
        digest = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return digest if len(digest) == DIGEST_BYTES[algorithm] else None
