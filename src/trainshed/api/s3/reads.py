"""Reading an object, a range or a part of it, and what is known about it."""

import re
from contextlib import ExitStack
from dataclasses import dataclass

from trainshed.api.s3.attributes import CONTENT_HEADERS, encryption, storage_class
from trainshed.api.s3.authorization import authorize_key
from trainshed.api.s3.checksums import checksum_member, checksum_with_type
from trainshed.api.s3.conditions import READ_CONDITIONS, check_read, quoted
from trainshed.api.s3.multipart import part_number
from trainshed.api.s3.paging import page_size, take_page
from trainshed.api.s3.router import operation
from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.http import FileSlice
from trainshed.aws_protocol.scalars import http_date
from trainshed.aws_protocol.service import Reply, Request
from trainshed.store.objects.blobs import BLOCK_BYTES, read_blocks
from trainshed.store.objects.objects import ObjectStore, StoredObject
from trainshed.store.objects.types import Checksum, Extent, PartLayout

_OVERRIDES = {f"Response{name}": name for name in CONTENT_HEADERS}
_READ = (*READ_CONDITIONS, *_OVERRIDES, "ChecksumMode", "PartNumber", "Range")
_RANGE = re.compile(r"bytes=([0-9]{0,20})-([0-9]{0,20})")


@dataclass(frozen=True)
class _Selection:
    start: int
    length: int
    partial: bool
    checksum: Checksum | None = None  # of exactly these bytes
    parts_count: int | None = None


@operation("HeadObject", *_READ)
def head_object(request: Request, store: ObjectStore) -> Reply:
    stored = store.head(request["Bucket"], request["Key"])
    return _describe(request, stored, _select(request, store, stored))


@operation("GetObject", *_READ)
def get_object(request: Request, store: ObjectStore) -> Reply:
    stored, file = store.open(request["Bucket"], request["Key"])
    with ExitStack() as cleanup:
        cleanup.enter_context(file)
        authorize_key(request, store, "kms:Decrypt", stored.attributes.kms_key)
        selection = _select(request, store, stored)
        reply = _describe(request, stored, selection)
        if selection.length <= BLOCK_BYTES:
            return reply | {"Body": b"".join(read_blocks(file, selection.start, selection.length))}
        # Decrypt the first segment now: once the reply has begun, an error can only cut it short.
        if stored.attributes.kms_key:
            next(read_blocks(file, selection.start, 1))
        cleanup.pop_all()
        return reply | {"Body": FileSlice(file, selection.start, selection.length)}


@operation("GetObjectAttributes", "MaxParts", "ObjectAttributes", "PartNumberMarker")
def get_object_attributes(request: Request, store: ObjectStore) -> Reply:
    stored = store.head(request["Bucket"], request["Key"])
    checksum = stored.checksum
    layout = store.layout(stored)
    known = {
        "ETag": stored.etag,
        "Checksum": checksum_with_type(checksum) or None,
        "ObjectParts": _describe_parts(request, layout) if layout else None,
        "StorageClass": storage_class(stored.attributes),
        "ObjectSize": stored.size,
    }
    wanted = {name: known.get(name) for name in request["ObjectAttributes"]}
    return wanted | {"LastModified": stored.modified}


def _describe(request: Request, stored: StoredObject, selection: _Selection) -> Reply:
    attributes = stored.attributes
    reply: Reply = {
        "ContentType": "binary/octet-stream",
        **attributes.headers,
        **encryption(attributes),
        "AcceptRanges": "bytes",
        "ContentLength": selection.length,
        "ETag": quoted(stored.etag),
        "LastModified": stored.modified,
        "Metadata": attributes.metadata,
        "PartsCount": selection.parts_count,
        "TagCount": len(attributes.tags) or None,
    }
    for override, name in _OVERRIDES.items():
        if value := request.get(override):
            reply[name] = http_date(value) if name == "Expires" else value
    if selection.partial and selection.length:
        last = selection.start + selection.length - 1
        reply["ContentRange"] = f"bytes {selection.start}-{last}/{stored.size}"
    if "ChecksumMode" in request and stored.checksum and selection.checksum:
        reply |= checksum_with_type(stored.checksum) | checksum_member(selection.checksum)
    return reply


def _select(request: Request, store: ObjectStore, stored: StoredObject) -> _Selection:
    """Checks the request's conditions, and returns what its Range or PartNumber selects."""
    if "x-amz-server-side-encryption" in request.headers:
        raise AwsError(
            "InvalidArgument", "x-amz-server-side-encryption is for writes; a read needs no header."
        )
    check_read(request, stored)
    if "PartNumber" in request:
        if "Range" in request:
            raise AwsError(
                "InvalidRequest", "Cannot specify both Range header and partNumber query parameter"
            )
        return _select_part(part_number(request), stored, store.layout(stored))
    # Like AWS, answer with the whole object when a Range is malformed or has several ranges.
    match = _RANGE.fullmatch(request.get("Range", ""))
    first, last = match.groups() if match else ("", "")
    if not (first or last) or (first and last and int(first) > int(last)):
        return _Selection(0, stored.size, partial=False, checksum=stored.checksum)
    start = int(first) if first else max(0, stored.size - int(last))
    end = min(int(last) + 1, stored.size) if first and last else stored.size
    if start >= stored.size:
        raise AwsError(
            "InvalidRange",
            "The requested range is not satisfiable",
            416,
            details={"RangeRequested": request["Range"], "ActualObjectSize": str(stored.size)},
            headers={"content-range": f"bytes */{stored.size}"},
        )
    return _Selection(start, end - start, partial=True)


def _select_part(number: int, stored: StoredObject, layout: PartLayout | None) -> _Selection:
    parts = layout.parts if layout else [Extent(1, stored.size, stored.checksum)]
    if number > len(parts):
        raise AwsError("InvalidPartNumber", "The requested partnumber is not satisfiable", 416)
    part = parts[number - 1]
    start = sum(earlier.size for earlier in parts[: number - 1])
    count = len(parts) if layout else None
    return _Selection(start, part.size, partial=True, checksum=part.checksum, parts_count=count)


def _describe_parts(request: Request, layout: PartLayout) -> Reply:
    size = page_size(request, "MaxParts")
    marker = request.get("PartNumberMarker", 0)
    page, truncated = take_page((part for part in layout.parts if part.number > marker), size)
    return {
        "TotalPartsCount": len(layout.parts),
        "PartNumberMarker": marker,
        "NextPartNumberMarker": page[-1].number if page else None,
        "MaxParts": size,
        "IsTruncated": truncated,
        "Parts": [
            {"PartNumber": part.number, "Size": part.size, **checksum_member(part.checksum)}
            for part in page
        ],
    }
