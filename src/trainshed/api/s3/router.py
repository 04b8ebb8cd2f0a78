"""What every S3 operation does before and after its handler.

A handler names the parameters that it honours, and a request with any other is refused. So a
setting that a newer botocore adds to the model can't be ignored quietly.
"""

from collections.abc import Callable

from trainshed.api.s3.authorization import authorize, authorize_missing_key
from trainshed.aws_protocol.errors import AwsError, not_offered
from trainshed.aws_protocol.service import Handler, Reply, Request, Service
from trainshed.core.account import ACCOUNT_ID
from trainshed.core.aws_buckets import advice_on_missing
from trainshed.core.errors import Denied, UserError
from trainshed.core.spec import MAX_KEY_BYTES
from trainshed.external_buckets.source import ExternalBucketError
from trainshed.store.kms_keys import KeyDisabled, MasterKeyUnusable
from trainshed.store.objects.encryption import Tampered
from trainshed.store.objects.objects import ObjectStore
from trainshed.store.objects.types import BucketNotEmpty, NoSuchBucket, NoSuchKey, NoSuchUpload

_READING = ("Get", "Head", "List")
OWNER = {"ID": ACCOUNT_ID.zfill(64)}

# The one account owns everything and pays for nothing, and nothing is locked.
_ALWAYS_SUPPORTED = {
    "Bucket",
    "Key",
    "BypassGovernanceRetention",
    "ExpectedBucketOwner",
    "ExpectedSourceBucketOwner",
    "RequestPayer",
}
# Settings of which only these values are accepted.
_SUPPORTED_VALUES: dict[str, tuple[object, ...]] = {
    "ACL": ("", "private", "bucket-owner-full-control", "bucket-owner-read"),  # "" is s3fs's
    "BucketKeyEnabled": (False, True),  # it changes only the price
    "BucketNamespace": ("global",),
    "ObjectLockEnabledForBucket": (False,),
    "ObjectOwnership": ("BucketOwnerEnforced", "BucketOwnerPreferred", "ObjectWriter"),
    "VersionId": ("null",),
}
_FEATURES = {
    "ACL": "access control lists",
    "Grant": "access control lists",
    "ObjectLock": "object lock",
    "SSECustomer": "encryption with the customer's key, SSE-C",
    "SSEKMSEncryptionContext": "an encryption context",
    "VersionId": "versioning",
}
# Each error's status, the XML element for its argument, and its message. Its code is its name.
_STORE_ERRORS: dict[type[Exception], tuple[int, str, str]] = {
    NoSuchBucket: (404, "BucketName", "The specified bucket does not exist"),
    NoSuchKey: (404, "Key", "The specified key does not exist."),
    NoSuchUpload: (
        404,
        "UploadId",
        "The specified upload does not exist. The upload ID may be invalid, or the upload may "
        "have been aborted or completed.",
    ),
    BucketNotEmpty: (409, "BucketName", "The bucket you tried to delete is not empty"),
}
_REFUSALS: dict[type[UserError], tuple[str, int]] = {
    Denied: ("AccessDenied", 403),
    KeyDisabled: ("KMS.DisabledException", 400),
    MasterKeyUnusable: ("KMS.KMSInvalidStateException", 400),
    Tampered: ("InvalidObjectState", 403),
    ExternalBucketError: ("UpstreamFailed", 424),
    UserError: ("InvalidRequest", 400),
}

service = Service[ObjectStore]("s3")


def operation(name: str, *honours: str) -> Callable[[Handler[ObjectStore]], Handler[ObjectStore]]:
    """Registers an S3 handler that supports the parameters in `honours`.

    The wrapper refuses other parameters, authorizes the request and turns the store's errors into
    S3's.
    """
    honoured = _ALWAYS_SUPPORTED.union(honours)

    def register(handler: Handler[ObjectStore]) -> Handler[ObjectStore]:
        @service.operation(name)
        def guarded(request: Request, store: ObjectStore) -> Reply:
            for parameter, value in request.params.items():
                if parameter not in honoured and value not in _SUPPORTED_VALUES.get(parameter, ()):
                    raise not_offered(describe_setting(parameter))
            _check_owner(request)
            check_key(request.get("Key", ""))
            try:
                return _authorized(handler, request, store)
            except UserError as error:
                raise _refusal(error) from None
            except tuple(_STORE_ERRORS) as error:
                status, subject, message = _STORE_ERRORS[type(error)]
                details = {subject: error.args[0]}
                headers = {}
                if isinstance(error, NoSuchBucket) and (advice := advice_on_missing(error.args[0])):
                    message = headers["x-amz-error-message"] = f"{message}. {advice}"
                raise AwsError(
                    type(error).__name__, message, status, details=details, headers=headers
                ) from None

        return handler

    return register


def _authorized(handler: Handler[ObjectStore], request: Request, store: ObjectStore) -> Reply:
    """Calls the handler if the caller is allowed to and, for a write, the bucket is writable."""
    authorize(request, store)
    if not request.operation.startswith(_READING):
        store.require_writable(request["Bucket"], request.operation)
    try:
        return handler(request, store)
    except NoSuchKey:
        authorize_missing_key(request)
        raise


def _refusal(error: UserError) -> AwsError:
    # No refusal has a 5xx status, which clients would retry in vain.
    code, status = next(found for kind, found in _REFUSALS.items() if isinstance(error, kind))
    return AwsError(code, str(error), status)


def describe_setting(parameter: str) -> str:
    """Names the feature that a parameter belongs to, for a message that refuses it."""
    for fragment, feature in _FEATURES.items():
        if fragment in parameter:
            return f"{feature} (the request sets {parameter})"
    return f"the S3 setting {parameter}"


def check_key(key: str) -> None:
    if len(key.encode()) > MAX_KEY_BYTES:
        raise AwsError(
            "KeyTooLongError", f"Your key is too long: the limit is {MAX_KEY_BYTES} bytes."
        )


def _check_owner(request: Request) -> None:
    for parameter in ("ExpectedBucketOwner", "ExpectedSourceBucketOwner"):
        if request.get(parameter, ACCOUNT_ID) != ACCOUNT_ID:
            raise AwsError(
                "AccessDenied",
                f"Access Denied: buckets here belong to account {ACCOUNT_ID}, "
                f"not {request[parameter]}.",
                403,
            )
