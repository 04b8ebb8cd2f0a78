"""Multipart uploads."""

from urllib.parse import quote

from trainshed.api.s3 import complete_multipart
from trainshed.api.s3.attributes import (
    ATTRIBUTE_PARAMETERS,
    encryption,
    read_attributes,
    storage_class,
)
from trainshed.api.s3.checksums import (
    CHECKSUM_MEMBERS,
    CRCS,
    checksum_member,
    checksum_type,
    checksum_with_type,
    supported_algorithm,
)
from trainshed.api.s3.conditions import WRITE_CONDITIONS, quoted, write_precondition
from trainshed.api.s3.integrity import DIGEST_PARAMETERS, receive
from trainshed.api.s3.paging import page_size, take_page
from trainshed.api.s3.router import OWNER, operation
from trainshed.aws_protocol import xml
from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.service import Reply, Request
from trainshed.store.objects.objects import ObjectStore, StoredObject
from trainshed.store.objects.types import NoSuchUpload
from trainshed.store.objects.uploads import Upload

MAX_PARTS = 10_000


@operation("CreateMultipartUpload", "ChecksumAlgorithm", "ChecksumType", *ATTRIBUTE_PARAMETERS)
def create_multipart_upload(request: Request, store: ObjectStore) -> Reply:
    algorithm = request.get("ChecksumAlgorithm")
    composite = _is_composite(algorithm, request.get("ChecksumType"))
    attributes = read_attributes(request, store)
    upload = store.uploads.start(
        request["Bucket"], request["Key"], attributes, algorithm, composite
    )
    return (
        _names(request) | {"UploadId": upload.id} | _checksum_kind(upload) | encryption(attributes)
    )


@operation("UploadPart", "ContentLength", "PartNumber", "UploadId", *DIGEST_PARAMETERS)
def upload_part(request: Request, store: ObjectStore) -> Reply:
    number = part_number(request)
    upload = find_upload(request, store)
    with receive(request, store, upload.attributes, upload.checksum_algorithm) as (blob, checksum):
        part = store.uploads.put_part(upload, number, blob, checksum)
    return {"ETag": quoted(part.etag), **checksum_member(checksum), **encryption(upload.attributes)}


@operation(
    "CompleteMultipartUpload",
    "ChecksumType",
    "MpuObjectSize",
    "MultipartUpload",
    "UploadId",
    *CHECKSUM_MEMBERS,
    *WRITE_CONDITIONS,
)
def complete_multipart_upload(request: Request, store: ObjectStore) -> Reply:
    try:
        stored = _complete(request, store)
    except NoSuchUpload:
        # A client that lost our reply sends the request again, and must hear of its success.
        found = store.find(request["Bucket"], request["Key"])
        layout = store.layout(found) if found else None
        if not (found and layout and layout.upload_id == request["UploadId"]):
            raise
        stored = found
    location = f"http://{request.headers.get('host')}/{stored.bucket}/{quote(stored.key)}"
    return {
        "Location": location,
        **_names(request),
        "ETag": quoted(stored.etag),
        **checksum_with_type(stored.checksum),
        **encryption(stored.attributes),
    }


@operation("AbortMultipartUpload", "UploadId")
def abort_multipart_upload(request: Request, store: ObjectStore) -> Reply:
    store.uploads.abort(find_upload(request, store).id)
    return {}


@operation("ListParts", "MaxParts", "PartNumberMarker", "UploadId")
def list_parts(request: Request, store: ObjectStore) -> Reply:
    upload = find_upload(request, store)
    size = page_size(request, "MaxParts")
    marker = request.get("PartNumberMarker", 0)
    parts = (part for part in store.uploads.parts(upload) if part.number > marker)
    page, truncated = take_page(parts, size)
    return {
        **_names(request),
        **describe_upload(upload),
        "PartNumberMarker": marker,
        "NextPartNumberMarker": page[-1].number if page else 0,
        "MaxParts": size,
        "IsTruncated": truncated,
        "Parts": [
            {
                "PartNumber": part.number,
                "LastModified": part.modified,
                "ETag": quoted(part.etag),
                "Size": part.size,
                **checksum_member(part.checksum if upload.checksum_algorithm else None),
            }
            for part in page
        ],
    }


def find_upload(request: Request, store: ObjectStore) -> Upload:
    store.buckets.get(request["Bucket"])
    return store.uploads.get(request["Bucket"], request["Key"], request["UploadId"])


def part_number(request: Request) -> int:
    number: int = request["PartNumber"]
    if not 1 <= number <= MAX_PARTS:
        raise AwsError(
            "InvalidArgument",
            f"Part number must be an integer between 1 and {MAX_PARTS}, inclusive",
        )
    return number


def describe_upload(upload: Upload) -> Reply:
    return {
        "UploadId": upload.id,
        "Initiator": OWNER,
        "Owner": OWNER,
        "StorageClass": storage_class(upload.attributes),
        **_checksum_kind(upload),
    }


def _complete(request: Request, store: ObjectStore) -> StoredObject:
    upload = find_upload(request, store)
    precondition = write_precondition(request)
    parts = complete_multipart.choose_parts(request, upload, store.uploads.parts(upload))
    checksum = complete_multipart.whole_checksum(request, upload, parts)
    if precondition:
        precondition(store.find(upload.bucket, upload.key))  # before the parts are joined, too
    try:
        etag = complete_multipart.whole_etag(parts)
        return store.complete(
            upload, parts, etag=etag, checksum=checksum, precondition=precondition
        )
    except FileNotFoundError:
        find_upload(request, store)
        raise AwsError(
            "InvalidPart", "A part was replaced while the upload was being completed."
        ) from None


def _is_composite(algorithm: str | None, kind: str | None) -> bool:
    """Says whether an upload's checksum is composite.

    Raises if the algorithm rules that type out.
    """
    if algorithm is None:
        if kind:
            raise AwsError(
                "InvalidRequest",
                "The x-amz-checksum-type header can only be used with the "
                "x-amz-checksum-algorithm header.",
            )
        return False
    supported_algorithm(algorithm)
    composite = kind == "COMPOSITE" if kind else algorithm != "CRC64NVME"
    possible = algorithm != "CRC64NVME" if composite else algorithm in CRCS
    if not possible:
        raise AwsError(
            "InvalidRequest",
            f"The {kind} checksum type cannot be used with the {algorithm.lower()} checksum "
            "algorithm.",
        )
    return composite


def _checksum_kind(upload: Upload) -> Reply:
    if upload.checksum_algorithm is None:
        return {}
    return {
        "ChecksumAlgorithm": upload.checksum_algorithm,
        "ChecksumType": checksum_type(upload.composite),
    }


def _names(request: Request) -> Reply:
    # These replies have no URL encoding, and a control character would make them unreadable.
    return {"Bucket": request["Bucket"], "Key": xml.legible(request["Key"])}
