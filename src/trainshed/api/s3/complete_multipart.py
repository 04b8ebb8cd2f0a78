"""Checks a request to complete an upload, and works out the object's ETag and checksum."""

import hashlib
from itertools import pairwise
from typing import Any

from trainshed.api.s3.checksums import (
    CRCS,
    DIGEST_BYTES,
    checksum_member,
    checksum_type,
    composite_checksum,
    joined_crc,
)
from trainshed.api.s3.integrity import wrong_checksum
from trainshed.aws_protocol import xml
from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.service import Request
from trainshed.store.objects.types import Checksum
from trainshed.store.objects.uploads import Part, Upload

MIN_PART_BYTES = 5 << 20


def choose_parts(request: Request, upload: Upload, uploaded: list[Part]) -> list[Part]:
    """Returns the uploaded parts that the request names, after checking their order and sizes."""
    named = request.get("MultipartUpload", {}).get("Parts")
    if not named or not all("PartNumber" in entry and "ETag" in entry for entry in named):
        raise xml.malformed("it must name at least one Part, each with its PartNumber and ETag")
    if any(a["PartNumber"] >= b["PartNumber"] for a, b in pairwise(named)):
        raise AwsError(
            "InvalidPartOrder",
            "The list of parts was not in ascending order. Parts must be ordered by part number.",
        )
    by_number = {part.number: part for part in uploaded}
    parts = [_matching(upload, entry, by_number.get(entry["PartNumber"])) for entry in named]
    for part in parts[:-1]:
        if part.size < MIN_PART_BYTES:
            raise AwsError(
                "EntityTooSmall",
                f"Your proposed upload is smaller than the minimum allowed size: part {part.number}"
                f" has {part.size} bytes, and all but the last need {MIN_PART_BYTES}.",
            )
    size = sum(part.size for part in parts)
    if request.get("MpuObjectSize", size) != size:
        raise AwsError(
            "InvalidRequest", f"x-amz-mp-object-size does not match the object's size, {size}."
        )
    return parts


def whole_etag(parts: list[Part]) -> str:
    """Computes a multipart ETag: the MD5 of the parts' MD5s, and the number of parts."""
    digests = b"".join(bytes.fromhex(part.etag) for part in parts)
    return f"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{len(parts)}"


def whole_checksum(request: Request, upload: Upload, parts: list[Part]) -> Checksum | None:
    """Computes the object's checksum, and checks it against any that the request states."""
    kind = checksum_type(upload.composite)
    if request.get("ChecksumType", kind) != kind:
        raise AwsError(
            "InvalidRequest",
            f"The upload was created using the {kind} checksum mode. The complete request must "
            "use the same checksum mode.",
        )
    checksum = _combine(upload, parts)
    for algorithm in DIGEST_BYTES:
        if (stated := request.get(f"Checksum{algorithm}")) is None:
            continue
        if checksum is None or checksum.algorithm != algorithm:
            raise AwsError(
                "InvalidRequest", f"The upload was not created using a {algorithm} checksum."
            )
        if stated not in (checksum.value, checksum.value.partition("-")[0]):
            raise wrong_checksum(algorithm)
    return checksum


def _combine(upload: Upload, parts: list[Part]) -> Checksum | None:
    """Combines the parts' checksums into the object's.

    Returns None if the upload named no algorithm and its parts don't all have the same kind of CRC.
    """
    sized = [(part.checksum, part.size) for part in parts if part.checksum]
    algorithms = {checksum.algorithm for checksum, _ in sized}
    if len(sized) < len(parts) or len(algorithms) > 1:
        return None
    algorithm = algorithms.pop()
    if upload.composite:
        return composite_checksum(algorithm, [checksum for checksum, _ in sized])
    return joined_crc(algorithm, sized) if algorithm in CRCS else None


def _matching(upload: Upload, entry: dict[str, Any], part: Part | None) -> Part:
    """Returns the part if it has the ETag and checksum that `entry` states, and raises if not."""
    stated = {name: value for name, value in entry.items() if name.startswith("Checksum")}
    if (
        part is None
        or entry["ETag"].strip('"') != part.etag
        or (stated and stated != checksum_member(part.checksum))
    ):
        raise AwsError(
            "InvalidPart",
            "One or more of the specified parts could not be found. The part may not have been "
            "uploaded, or the specified entity tag or checksum may not match the part's.",
            details={"UploadId": upload.id, "PartNumber": str(entry["PartNumber"])},
        )
    if upload.composite and not stated:
        raise AwsError(
            "InvalidRequest",
            f"The upload was created using a {upload.checksum_algorithm} checksum. The complete "
            "request must include the checksum for each part. It was missing for part "
            f"{part.number} in the request.",
        )
    return part
