"""Copying an object, which shares its file, and copying a range into a part."""

import re
from dataclasses import replace
from typing import BinaryIO
from urllib.parse import unquote

from trainshed.api.s3.attributes import (
    ATTRIBUTE_PARAMETERS,
    CONTENT_HEADERS,
    encryption,
    read_attributes,
)
from trainshed.api.s3.authorization import authorize_key
from trainshed.api.s3.checksums import (
    DEFAULT_ALGORITHM,
    Digest,
    checksum_member,
    checksum_of,
    checksum_with_type,
)
from trainshed.api.s3.conditions import (
    SOURCE_CONDITIONS,
    WRITE_CONDITIONS,
    check_source,
    quoted,
    write_precondition,
)
from trainshed.api.s3.integrity import MAX_UPLOAD_BYTES
from trainshed.api.s3.multipart import find_upload, part_number
from trainshed.api.s3.router import describe_setting, operation
from trainshed.aws_protocol.auth.signing import to_bytes
from trainshed.aws_protocol.errors import AwsError, not_offered
from trainshed.aws_protocol.service import Reply, Request
from trainshed.iam.permissions import s3_arn
from trainshed.store.objects.blobs import read_blocks
from trainshed.store.objects.objects import ObjectStore, StoredObject
from trainshed.store.objects.types import Attributes

_RANGE = re.compile(r"bytes=([0-9]{1,20})-([0-9]{1,20})")


@operation(
    "CopyObject",
    "AnnotationDirective",  # no object has annotations, so every directive is met
    "ChecksumAlgorithm",
    "CopySource",
    "MetadataDirective",
    "TaggingDirective",
    *ATTRIBUTE_PARAMETERS,
    *SOURCE_CONDITIONS,
    *WRITE_CONDITIONS,
)
def copy_object(request: Request, store: ObjectStore) -> Reply:
    target = (request["Bucket"], request["Key"])
    precondition = write_precondition(request)
    changes = request.get("MetadataDirective") == "REPLACE" or any(
        name in request for name in ("ChecksumAlgorithm", "StorageClass", "ServerSideEncryption")
    )
    source, file = _open_source(request, store)
    with file:
        if target == (source.bucket, source.key) and not changes:
            raise AwsError(
                "InvalidRequest",
                "This copy request is illegal because it is trying to copy an object to itself "
                "without changing the object's metadata, storage class, website redirect location "
                "or encryption attributes.",
            )
        check_source(request, source)
        _check_size(source.size)
        attributes = _copied_attributes(request, read_attributes(request, store), source.attributes)
        # A copy has no parts, so a checksum made from the source's parts can't describe it.
        checksum = None if source.checksum and source.checksum.composite else source.checksum
        algorithm = request.get("ChecksumAlgorithm")
        if algorithm and not (checksum and checksum.algorithm == algorithm):
            checksum = checksum_of(algorithm, read_blocks(file, 0, source.size))
        with store.copy(source, file, attributes) as blob:
            copy = store.put(
                *target,
                blob,
                attributes,
                etag=source.etag,
                checksum=checksum,
                precondition=precondition,
            )
    result = {"ETag": quoted(copy.etag), "LastModified": copy.modified.replace(microsecond=0)}
    return {"CopyObjectResult": result | checksum_with_type(checksum), **encryption(attributes)}


@operation(
    "UploadPartCopy", "CopySource", "CopySourceRange", "PartNumber", "UploadId", *SOURCE_CONDITIONS
)
def upload_part_copy(request: Request, store: ObjectStore) -> Reply:
    number = part_number(request)
    upload = find_upload(request, store)
    source, file = _open_source(request, store)
    with file:
        check_source(request, source)
        start, length = _source_range(request.get("CopySourceRange"), source.size)
        _check_size(length)
        digest = Digest(upload.checksum_algorithm or DEFAULT_ALGORITHM)
        with store.write(digest.watch(read_blocks(file, start, length)), upload.attributes) as blob:
            part = store.uploads.put_part(upload, number, blob, digest.checksum())
    result = {"ETag": quoted(part.etag), "LastModified": part.modified}
    shown = part.checksum if upload.checksum_algorithm else None
    return {"CopyPartResult": result | checksum_member(shown), **encryption(upload.attributes)}


def _open_source(request: Request, store: ObjectStore) -> tuple[StoredObject, BinaryIO]:
    bucket, key = _source(request)
    request.caller.require("s3:GetObject", s3_arn(bucket, key), None)
    authorize_key(request, store, "kms:Decrypt", store.head(bucket, key).attributes.kms_key)
    return store.open(bucket, key)


def _source(request: Request) -> tuple[str, str]:
    """Parses CopySource into a bucket and a key."""
    path, _, version = request["CopySource"].partition("?versionId=")
    if version not in ("", "null"):
        raise not_offered(describe_setting("VersionId"))
    try:
        path = unquote(to_bytes(path).decode(), errors="strict")
    except UnicodeDecodeError:
        raise AwsError("InvalidArgument", "Invalid copy source encoding") from None
    bucket, _, key = path.removeprefix("/").partition("/")
    if not bucket or not key:
        raise AwsError(
            "InvalidArgument",
            "Copy Source must mention the source bucket and key: sourcebucket/sourcekey",
        )
    return bucket, key


def _source_range(text: str | None, size: int) -> tuple[int, int]:
    """Parses CopySourceRange into a start and a length."""
    if text is None:
        return 0, size
    match = _RANGE.fullmatch(text)
    if not match or int(match[1]) > int(match[2]):
        raise AwsError(
            "InvalidArgument",
            "The x-amz-copy-source-range value must be of the form bytes=first-last where first "
            "and last are the zero-based offsets of the first and last bytes to copy",
        )
    if int(match[2]) >= size:
        raise AwsError(
            "InvalidArgument", f"Range specified is not valid for source object of size: {size}"
        )
    return int(match[1]), int(match[2]) - int(match[1]) + 1


def _copied_attributes(request: Request, attributes: Attributes, source: Attributes) -> Attributes:
    """Returns a copy's attributes: the source's, except where a directive says REPLACE."""
    if request.get("MetadataDirective") != "REPLACE":
        # The storage class and the encryption are never inherited.
        headers = {name: text for name, text in source.headers.items() if name in CONTENT_HEADERS}
        headers |= {k: text for k, text in attributes.headers.items() if k not in CONTENT_HEADERS}
        attributes = replace(attributes, headers=headers, metadata=source.metadata)
    if request.get("TaggingDirective") != "REPLACE":
        attributes = replace(attributes, tags=source.tags)
    return attributes


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise AwsError(
            "InvalidRequest",
            "The specified copy source is larger than the maximum allowable size for a copy "
            f"source: {MAX_UPLOAD_BYTES}",
        )
