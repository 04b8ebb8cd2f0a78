"""The IAM actions that S3's operations need of a job's role."""

from trainshed.aws_protocol.service import Request
from trainshed.iam.permissions import s3_arn
from trainshed.iam.policies import ENCRYPTION, ENCRYPTION_KEY, PREFIX, VIA_SERVICE
from trainshed.store.objects.objects import ObjectStore

# An operation that isn't listed needs the action with its own name.
_ACTIONS = {
    **dict.fromkeys(("HeadObject", "GetObjectAttributes"), "GetObject"),
    **dict.fromkeys(("HeadBucket", "ListObjects", "ListObjectsV2"), "ListBucket"),
    **dict.fromkeys(
        ("CopyObject", "CreateMultipartUpload", "CompleteMultipartUpload"), "PutObject"
    ),
    **dict.fromkeys(("UploadPart", "UploadPartCopy"), "PutObject"),
    "DeleteBucketTagging": "PutBucketTagging",
    "ListBuckets": "ListAllMyBuckets",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    "ListObjectVersions": "ListBucketVersions",
    "ListParts": "ListMultipartUploadParts",
}
_CONTEXT = {"Prefix": PREFIX, "ServerSideEncryption": ENCRYPTION, "SSEKMSKeyId": ENCRYPTION_KEY}


def authorize(request: Request, store: ObjectStore) -> None:
    """Raises if the caller is a job whose role doesn't allow the request."""
    if request.caller.job is None or request.operation == "DeleteObjects":  # that goes key by key
        return
    action = _ACTIONS.get(request.operation, request.operation)
    resource = s3_arn(request["Bucket"], request.get("Key")) if "Bucket" in request else "*"
    given = request.params
    if "UploadId" in request:  # its settings were given when it was created
        upload = store.uploads.get(request["Bucket"], request["Key"], request["UploadId"])
        given = upload.attributes.headers
    context = {key: given[name] for name, key in _CONTEXT.items() if name in given}
    request.caller.require(f"s3:{action}", resource, context)


def authorize_key(request: Request, store: ObjectStore, action: str, arn: str | None) -> None:
    """Raises if the caller is a job whose role may not use this KMS key through S3."""
    if arn and request.caller.job and store.kms_keys.needs_permission(arn):
        request.caller.require(action, arn, {VIA_SERVICE: f"s3.{request.region}.amazonaws.com"})


def authorize_missing_key(request: Request) -> None:
    """Raises unless the caller may list the bucket, and so may learn that a key is missing.

    As on AWS, other callers get 403 instead of 404.
    """
    request.caller.require("s3:ListBucket", s3_arn(request["Bucket"]), {PREFIX: request["Key"]})
