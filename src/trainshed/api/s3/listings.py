"""The three listings of objects, and the listing of unfinished uploads."""

from collections.abc import Iterator

from trainshed.api.s3.attributes import storage_class
from trainshed.api.s3.checksums import checksum_type
from trainshed.api.s3.conditions import quoted
from trainshed.api.s3.multipart import describe_upload
from trainshed.api.s3.paging import decode_token, encode_token, listed, page_size, take_page
from trainshed.api.s3.router import OWNER, operation
from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.service import Reply, Request
from trainshed.store.objects.objects import ObjectStore, StoredObject
from trainshed.store.objects.uploads import Upload

_SELECTION = ("Delimiter", "EncodingType", "Prefix")
# The only optional attribute is the status of a restore, which no object here has.
_OBJECT_LISTING = (*_SELECTION, "MaxKeys", "OptionalObjectAttributes")


@operation("ListObjects", *_OBJECT_LISTING, "Marker")
def list_objects(request: Request, store: ObjectStore) -> Reply:
    marker = request.get("Marker", "")
    reply, last = _list(request, store, marker, with_owner=True)
    return reply | {
        "Marker": listed(request, marker),
        "NextMarker": listed(request, last) if request.get("Delimiter") else None,
    }


@operation("ListObjectsV2", *_OBJECT_LISTING, "ContinuationToken", "FetchOwner", "StartAfter")
def list_objects_v2(request: Request, store: ObjectStore) -> Reply:
    token = request.get("ContinuationToken")
    after = decode_token(token) if token else request.get("StartAfter", "")
    reply, last = _list(request, store, after, with_owner=request.get("FetchOwner", False))
    return reply | {
        "KeyCount": len(reply["Contents"]) + len(reply["CommonPrefixes"]),
        "ContinuationToken": token,
        "NextContinuationToken": encode_token(last) if last else None,
        "StartAfter": listed(request, request.get("StartAfter")),
    }


@operation("ListObjectVersions", *_OBJECT_LISTING, "KeyMarker", "VersionIdMarker")
def list_object_versions(request: Request, store: ObjectStore) -> Reply:
    """Lists each object as its only version, "null". Tools use this to empty buckets."""
    marker = request.get("KeyMarker", "")
    version = request.get("VersionIdMarker", "")
    if version and not (marker and version == "null"):
        raise AwsError("InvalidArgument", 'A version-id marker needs a key marker, and is "null".')
    reply, last = _list(request, store, marker, with_owner=True)
    versions = [entry | {"VersionId": "null", "IsLatest": True} for entry in reply.pop("Contents")]
    return reply | {
        "Versions": versions,
        "KeyMarker": listed(request, marker),
        "VersionIdMarker": version,
        "NextKeyMarker": listed(request, last),
        "NextVersionIdMarker": "null" if last else None,
    }


@operation("ListMultipartUploads", *_SELECTION, "KeyMarker", "MaxUploads", "UploadIdMarker")
def list_multipart_uploads(request: Request, store: ObjectStore) -> Reply:
    store.buckets.get(request["Bucket"])
    size = page_size(request, "MaxUploads")
    page, truncated = take_page(_uploads_and_prefixes(request, store), size)
    last = page[-1] if page else ""
    return _selection(request, [entry for entry in page if isinstance(entry, str)]) | {
        "Bucket": request["Bucket"],
        "KeyMarker": listed(request, request.get("KeyMarker", "")),
        "UploadIdMarker": request.get("UploadIdMarker", ""),
        "NextKeyMarker": listed(request, last if isinstance(last, str) else last.key),
        "NextUploadIdMarker": "" if isinstance(last, str) else last.id,
        "MaxUploads": size,
        "IsTruncated": truncated,
        "Uploads": [
            describe_upload(entry) | {"Key": listed(request, entry.key), "Initiated": entry.started}
            for entry in page
            if isinstance(entry, Upload)
        ],
    }


def _list(
    request: Request, store: ObjectStore, after: str, *, with_owner: bool
) -> tuple[Reply, str | None]:
    """Returns the reply members that all object listings share, and where the next page starts.

    The second value is the page's last key or prefix, or None on the last page.
    """
    size = page_size(request, "MaxKeys")
    prefix = request.get("Prefix", "")
    delimiter = request.get("Delimiter", "")
    page, truncated = take_page(store.browse(request["Bucket"], prefix, delimiter, after), size)
    reply = _selection(request, [entry for entry in page if isinstance(entry, str)]) | {
        "Name": request["Bucket"],
        "MaxKeys": size,
        "IsTruncated": truncated,
        "Contents": [
            _describe(request, entry, with_owner)
            for entry in page
            if isinstance(entry, StoredObject)
        ],
    }
    if not truncated:
        return reply, None
    return reply, page[-1] if isinstance(page[-1], str) else page[-1].key


def _selection(request: Request, common_prefixes: list[str]) -> Reply:
    """Returns the reply members that echo the prefix and delimiter, and the common prefixes."""
    return {
        "Prefix": listed(request, request.get("Prefix", "")),
        "Delimiter": listed(request, request.get("Delimiter") or None),
        "EncodingType": request.get("EncodingType"),
        "CommonPrefixes": [{"Prefix": listed(request, prefix)} for prefix in common_prefixes],
    }


def _describe(request: Request, stored: StoredObject, with_owner: bool) -> Reply:
    checksum = stored.checksum
    return {
        "Key": listed(request, stored.key),
        "LastModified": stored.modified.replace(microsecond=0),  # as HeadObject gives it
        "ETag": quoted(stored.etag),
        "ChecksumAlgorithm": [checksum.algorithm] if checksum else None,
        "ChecksumType": checksum_type(checksum.composite) if checksum else None,
        "Size": stored.size,
        "Owner": OWNER if with_owner else None,
        "StorageClass": storage_class(stored.attributes),
    }


def _uploads_and_prefixes(request: Request, store: ObjectStore) -> Iterator[Upload | str]:
    prefix = request.get("Prefix", "")
    delimiter = request.get("Delimiter", "")
    after_key = request.get("KeyMarker", "")
    after_id = request.get("UploadIdMarker")
    for upload in store.uploads.under(request["Bucket"], prefix):
        cut = upload.key.find(delimiter, len(prefix)) if delimiter else -1
        if cut >= 0:
            if (common := upload.key[: cut + len(delimiter)]) > after_key:
                after_key = common
                yield common
        elif upload.key > after_key or (
            upload.key == after_key and after_id and upload.id > after_id
        ):
            yield upload
