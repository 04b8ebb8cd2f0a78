"""Checks S3's Signature Version 2, which boto3 still uses to presign URLs in older regions."""

import base64
import hmac
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from trainshed.aws_protocol.auth.signature import (
    ParsedSignature,
    check_clock,
    check_expiry,
    declared_length,
)
from trainshed.aws_protocol.auth.signing import to_bytes
from trainshed.aws_protocol.errors import AwsError, WireError, WireErrorKind
from trainshed.aws_protocol.http import HttpRequest
from trainshed.aws_protocol.payload import Payload
from trainshed.aws_protocol.scalars import read_timestamp
from trainshed.core.account import DEFAULT_REGION

_SIGNED_PARAMETER = re.compile(
    "accelerate|acl|analytics|cors|defaultObjectAcl|delete|inventory|lifecycle|location|logging"
    "|metrics|notification|object-lock|partNumber|policy|replication|requestPayment|response-.*"
    "|restore|select|select-type|storageClass|tagging|torrent|uploadId|uploads|versionId"
    "|versioning|versions|website"
)


@dataclass(frozen=True)
class V2Signature(ParsedSignature):
    """Holds and verifies a Version 2 signature."""

    date_line: str  # as signed
    moment: float  # when a presigned URL expires, or else when the request was signed

    def verify(self, request: HttpRequest, secret_key: str, body: Iterable[bytes]) -> Payload:
        if self.presigned:
            check_expiry(self.moment)
        else:
            check_clock(self.moment)
        headers = self.headers(request)
        lines = [
            request.method,
            headers.get("content-md5", ""),
            headers.get("content-type", ""),
            self.date_line,
            *(f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("x-amz-")),
        ]
        self._require_one_of(
            _sign(secret_key, [*lines, resource]) for resource in _resources(request)
        )
        return Payload(body, declared_length(request))


def from_header(request: HttpRequest, authorization: str) -> V2Signature:
    access_key, _, signature = authorization.removeprefix("AWS ").partition(":")
    if not signature:
        raise AwsError(
            "InvalidArgument", "AWS authorization header is invalid. Expected AWS KEY:SIGNATURE."
        )
    date = request.headers.get("date", "")
    try:
        signed_at = read_timestamp(request.headers.get("x-amz-date", date)).timestamp()
    except ValueError:
        signed_at = None
    if signed_at is None or signed_at < 0:
        raise WireError(
            WireErrorKind.UNSIGNED, "AWS authentication requires a valid Date or x-amz-date header"
        )
    date_line = "" if "x-amz-date" in request.headers else date
    return V2Signature(access_key, DEFAULT_REGION, "s3", signature, False, date_line, signed_at)


def from_query(query: Mapping[str, str]) -> V2Signature:
    signature, expires = query.get("Signature"), query.get("Expires", "")
    if not signature or not re.fullmatch(r"[0-9]{1,18}", expires):
        raise WireError(
            WireErrorKind.UNSIGNED,
            "Query-string authentication requires the Signature, Expires and AWSAccessKeyId "
            "parameters",
        )
    access_key = query["AWSAccessKeyId"]
    return V2Signature(access_key, DEFAULT_REGION, "s3", signature, True, expires, int(expires))


def _resources(request: HttpRequest) -> list[str]:
    """Returns each form of the path and query that a client may have signed."""
    query = "&".join(
        f"{name}={value}" if value else name
        for name, value in sorted(request.query)
        if _SIGNED_PARAMETER.fullmatch(name)
    )
    paths = [request.raw_path]
    if request.raw_path.count("/") == 1:
        paths.append(f"{request.raw_path}/")  # botocore signs a bare bucket with a slash
    return [f"{path}?{query}" if query else path for path in paths]


def _sign(secret_key: str, lines: list[str]) -> str:
    digest = hmac.digest(to_bytes(secret_key), to_bytes("\n".join(lines)), "sha1")
    return base64.b64encode(digest).decode()
