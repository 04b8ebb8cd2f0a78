"""S3's checksum algorithms, and the checksums of objects that are made of parts."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import anycrc  # type: ignore[import-untyped]

from trainshed.aws_protocol.errors import not_offered
from trainshed.aws_protocol.service import Reply
from trainshed.store.objects.types import Checksum

DEFAULT_ALGORITHM = "CRC64NVME"  # what AWS computes when the client sends none
CRCS = {"CRC32": "CRC32", "CRC32C": "CRC32C", "CRC64NVME": "CRC64-NVME"}  # and anycrc's names
DIGEST_BYTES = {
    "CRC32": 4,
    "CRC32C": 4,
    "CRC64NVME": 8,
    "MD5": 16,
    "SHA1": 20,
    "SHA256": 32,
    "SHA512": 64,
}
CHECKSUM_MEMBERS = tuple(f"Checksum{algorithm}" for algorithm in DIGEST_BYTES)


class Digest:
    """Computes one of S3's checksums, block by block."""

    def __init__(self, algorithm: str) -> None:
        self.algorithm = supported_algorithm(algorithm)
        self._crc = 0
        self._hash = None
        if algorithm not in CRCS:
            self._hash = hashlib.new(algorithm.lower(), usedforsecurity=False)

    def update(self, block: bytes) -> None:
        if self._hash:
            self._hash.update(block)
        elif block:
            self._crc = _crc_model(self.algorithm).calc(block, self._crc)

    def watch(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Yields the blocks unchanged, adding each to the checksum."""
        for block in blocks:
            self.update(block)
            yield block

    def checksum(self) -> Checksum:
        if self._hash:
            return Checksum(self.algorithm, base64.b64encode(self._hash.digest()).decode())
        return _from_crc(self.algorithm, self._crc)


def supported_algorithm(algorithm: str) -> str:
    """Returns the algorithm if trainshed supports it, and raises if not."""
    if algorithm not in DIGEST_BYTES:
        raise not_offered(f"the checksum algorithm {algorithm}")
    return algorithm


def checksum_of(algorithm: str, blocks: Iterable[bytes]) -> Checksum:
    digest = Digest(algorithm)
    for block in blocks:
        digest.update(block)
    return digest.checksum()


def composite_checksum(algorithm: str, parts: Sequence[Checksum]) -> Checksum:
    """Computes the checksum of the parts' checksums, with the number of parts appended."""
    whole = checksum_of(algorithm, (base64.b64decode(part.value) for part in parts))
    return Checksum(algorithm, f"{whole.value}-{len(parts)}")


def joined_crc(algorithm: str, parts: Iterable[tuple[Checksum, int]]) -> Checksum:
    """Computes the CRC of the whole content from each part's CRC and size."""
    crc = 0
    for checksum, size in parts:
        if size:
            part_crc = int.from_bytes(base64.b64decode(checksum.value))
            crc = _crc_model(algorithm).combine(crc, part_crc, size)
    return _from_crc(algorithm, crc)


def checksum_member(checksum: Checksum | None) -> Reply:
    return {f"Checksum{checksum.algorithm}": checksum.value} if checksum else {}


def checksum_with_type(checksum: Checksum | None) -> Reply:
    if checksum is None:
        return {}
    return checksum_member(checksum) | {"ChecksumType": checksum_type(checksum.composite)}


def checksum_type(composite: bool) -> str:
    return "COMPOSITE" if composite else "FULL_OBJECT"


def _from_crc(algorithm: str, crc: int) -> Checksum:
    return Checksum(algorithm, base64.b64encode(crc.to_bytes(DIGEST_BYTES[algorithm])).decode())


@cache
def _crc_model(algorithm: str) -> Any:
    return anycrc.Model(CRCS[algorithm])
