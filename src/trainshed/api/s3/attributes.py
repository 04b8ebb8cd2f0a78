"""The headers, metadata and tags that a client stores with an object."""

from collections.abc import Iterable
from urllib.parse import parse_qsl

from trainshed.api.s3.authorization import authorize_key
from trainshed.aws_protocol.auth.signing import to_bytes
from trainshed.aws_protocol.errors import AwsError, not_offered
from trainshed.aws_protocol.service import Request
from trainshed.store.kms_keys import S3_KEY
from trainshed.store.objects.objects import ObjectStore
from trainshed.store.objects.types import Attributes

MAX_METADATA_BYTES = 2048
MAX_HEADER_BYTES = 8192
MAX_OBJECT_TAGS = 10

CONTENT_HEADERS = (
    "CacheControl",
    "ContentDisposition",
    "ContentEncoding",
    "ContentLanguage",
    "ContentType",
    "Expires",
)
ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId")
ATTRIBUTE_PARAMETERS = (*CONTENT_HEADERS, *ENCRYPTION, "Metadata", "StorageClass", "Tagging")

# These differ from STANDARD only in price, so recording them is all there is to do.
_INSTANT_CLASSES = {
    "GLACIER_IR",
    "INTELLIGENT_TIERING",
    "ONEZONE_IA",
    "REDUCED_REDUNDANCY",
    "STANDARD_IA",
}


def read_attributes(request: Request, store: ObjectStore) -> Attributes:
    """Reads and checks the headers, metadata, tags and encryption that a request sets."""
    headers = {name: request[name] for name in CONTENT_HEADERS if name in request}
    if "aws-chunked" in headers.get("ContentEncoding", ""):
        codings = [coding.strip() for coding in headers.pop("ContentEncoding").split(",")]
        if kept := [coding for coding in codings if coding != "aws-chunked"]:
            headers["ContentEncoding"] = ", ".join(kept)
    if _size(headers) > MAX_HEADER_BYTES:
        raise AwsError(
            "RequestHeaderSectionTooLarge", f"The content headers exceed {MAX_HEADER_BYTES} bytes."
        )
    if _size(request["Metadata"]) > MAX_METADATA_BYTES:
        raise AwsError(
            "MetadataTooLarge",
            "Your metadata headers exceed the maximum allowed metadata size, "
            f"{MAX_METADATA_BYTES} bytes.",
        )
    if (requested := request.get("StorageClass", "STANDARD")) != "STANDARD":
        if requested not in _INSTANT_CLASSES:
            raise not_offered(f"the storage class {requested}")
        headers["StorageClass"] = requested
    tags = parse_qsl(request.get("Tagging", ""), keep_blank_values=True)
    headers |= _read_encryption(request, store)
    checked = checked_tags(tags, MAX_OBJECT_TAGS)
    return Attributes(headers, request["Metadata"], checked, request.get("SSEKMSKeyId"))


def _read_encryption(request: Request, store: ObjectStore) -> dict[str, str]:
    """Returns the encryption headers to store, after checking that the key may be used."""
    kind, reference = map(request.get, ENCRYPTION)
    if reference and kind != "aws:kms":
        raise AwsError("InvalidArgument", "A KMS key needs x-amz-server-side-encryption: aws:kms")
    if kind not in (None, "AES256", "aws:kms"):
        raise not_offered(f"the encryption {kind}")
    if kind is None:
        return {}
    arn = store.kms_keys.provide(reference or S3_KEY, request.region).arn
    authorize_key(request, store, "kms:GenerateDataKey", arn)
    store.kms_keys.material(arn)  # a disabled key refuses before the body is sent
    return {"ServerSideEncryption": kind, "SSEKMSKeyId": arn}


def encryption(attributes: Attributes) -> dict[str, str | None]:
    """Returns a reply's encryption members. The key behind SSE-S3 is left out, as on AWS."""
    kind = attributes.headers.get("ServerSideEncryption")
    return {
        "ServerSideEncryption": kind,
        "SSEKMSKeyId": attributes.kms_key if kind == "aws:kms" else None,
    }


def storage_class(attributes: Attributes) -> str:
    return attributes.headers.get("StorageClass", "STANDARD")


def checked_tags(pairs: Iterable[tuple[str, str]], limit: int) -> dict[str, str]:
    tags: dict[str, str] = {}
    for key, value in pairs:
        if key in tags:
            raise AwsError("InvalidTag", "Cannot provide multiple Tags with the same key")
        if not 1 <= len(key) <= 128 or not key.isprintable() or key.startswith("aws:"):
            raise AwsError("InvalidTag", "The TagKey you have provided is invalid")
        if len(value) > 256 or not value.isprintable():
            raise AwsError("InvalidTag", "The TagValue you have provided is invalid")
        tags[key] = value
    if len(tags) > limit:
        raise AwsError("InvalidTag", f"The number of tags cannot be greater than {limit}")
    return tags


def _size(fields: dict[str, str]) -> int:
    return sum(len(to_bytes(name + value)) for name, value in fields.items())
