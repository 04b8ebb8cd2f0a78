"""Checks Signature Version 4, in a header or in a presigned URL."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote

from trainshed.aws_protocol.auth.signature import (
    MAX_SKEW_SECONDS,
    ParsedSignature,
    check_clock,
    check_expiry,
    declared_length,
)
from trainshed.aws_protocol.auth.signing import ALGORITHM, TIME_FORMAT, Signer, sha256_hex
from trainshed.aws_protocol.chunked import SignatureChain, decode_chunks
from trainshed.aws_protocol.errors import AwsError, WireError, WireErrorKind
from trainshed.aws_protocol.http import HttpRequest
from trainshed.aws_protocol.payload import MAX_INVOCATION_BYTES, Payload, matching_sha256
from trainshed.aws_protocol.scalars import read_timestamp

MAX_PRESIGNED_SECONDS = 7 * 24 * 3600

_UNSIGNED = "UNSIGNED-PAYLOAD"
_UNSIGNED_CHUNKS = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
_SIGNED_CHUNKS = (f"STREAMING-{ALGORITHM}-PAYLOAD", f"STREAMING-{ALGORITHM}-PAYLOAD-TRAILER")
_CREDENTIAL = re.compile(r"([^/]+)/([0-9]{8})/([\w-]{1,64})/([\w-]{1,64})/aws4_request", re.ASCII)
_TIMESTAMP = re.compile(r"[0-9]{8}T[0-9]{6}Z")
_NUMBER = re.compile(r"[0-9]{1,18}")


@dataclass(frozen=True)
class V4Signature(ParsedSignature):
    """Holds and verifies a Version 4 signature."""

    timestamp: str
    signed_at: float
    signed_headers: list[str]
    lifetime: int

    def verify(self, request: HttpRequest, secret_key: str, body: Iterable[bytes]) -> Payload:
        if not self.presigned:
            check_clock(self.signed_at)
        elif self.signed_at > time.time() + MAX_SKEW_SECONDS:
            raise WireError(WireErrorKind.EXPIRED, "Request is not valid yet")
        else:
            check_expiry(self.signed_at + self.lifetime)
        signer = Signer(secret_key, self.timestamp, self.region, self.service)
        if self.service == "s3":
            return self._verify_s3(request, signer, body)
        payload = Payload(body, declared_length(request))
        content = payload.read(MAX_INVOCATION_BYTES) if request.is_invocation else payload.read()
        self._check(request, signer, [quote(request.raw_path)], sha256_hex(content))
        return payload

    def _verify_s3(self, request: HttpRequest, signer: Signer, body: Iterable[bytes]) -> Payload:
        """Checks an S3 request's signature, and returns a body that is checked as it streams.

        S3 signs a stated hash of the body, so the body needn't be read first.
        """
        stated = request.headers.get("x-amz-content-sha256", _UNSIGNED if self.presigned else None)
        if stated is None:
            raise AwsError(
                "InvalidRequest", "Missing required header for this request: x-amz-content-sha256"
            )
        amz_headers = {name for name in request.headers if name.startswith("x-amz-")}
        if unsigned := amz_headers - {"x-amz-content-sha256", *self.signed_headers}:
            raise WireError(
                WireErrorKind.UNSIGNED_HEADER,
                "There were headers present in the request which were not signed: "
                + ", ".join(sorted(unsigned)),
            )
        # Clients differ on whether they sign the path as sent or in its canonical encoding.
        paths = [request.raw_path, quote(request.path)]
        self._check(request, signer, paths, _UNSIGNED if self.presigned else stated)

        if stated == _UNSIGNED:
            return Payload(body, declared_length(request))
        if re.fullmatch(r"[0-9a-fA-F]{64}", stated):
            return Payload(matching_sha256(body, stated), declared_length(request))
        if stated != _UNSIGNED_CHUNKS and stated not in _SIGNED_CHUNKS:
            raise AwsError(
                "InvalidArgument",
                f"x-amz-content-sha256 must be {_UNSIGNED}, {_UNSIGNED_CHUNKS}, "
                f"{', '.join(_SIGNED_CHUNKS)} or a valid sha256 value.",
            )
        length = request.headers.get("x-amz-decoded-content-length", "")
        if not _NUMBER.fullmatch(length):
            raise AwsError(
                "MissingContentLength", "You must provide x-amz-decoded-content-length.", 411
            )
        chain = SignatureChain(signer, self.signature) if stated in _SIGNED_CHUNKS else None
        trailers: dict[str, str] = {}
        return Payload(decode_chunks(body, int(length), trailers, chain), int(length), trailers)

    def _check(
        self, request: HttpRequest, signer: Signer, paths: list[str], payload_hash: str
    ) -> None:
        left_out = "X-Amz-Signature" if self.presigned else None
        query = [pair for pair in request.query if pair[0] != left_out]
        headers = {name: request.headers.get(name, "") for name in self.signed_headers}
        self._require_one_of(
            signer.sign_request(request.method, path, query, headers, payload_hash)
            for path in paths
        )


def from_header(request: HttpRequest, authorization: str) -> V4Signature:
    algorithm, _, rest = authorization.partition(" ")
    fields = dict(field.strip().partition("=")[::2] for field in rest.split(","))
    fields |= {"Algorithm": algorithm, "Date": _signing_time(request.headers)}
    return _parsed_signature(fields, presigned=False)


def from_query(query: Mapping[str, str]) -> V4Signature:
    fields = {name[6:]: value for name, value in query.items() if name.startswith("X-Amz-")}
    return _parsed_signature(fields, presigned=True)


def _signing_time(headers: Mapping[str, str]) -> str:
    """Returns when a request was signed. botocore sends no X-Amz-Date if it has a Date."""
    if "x-amz-date" in headers:
        return headers["x-amz-date"]
    try:
        return read_timestamp(headers.get("date", "")).strftime(TIME_FORMAT)
    except ValueError:
        return ""


def _parsed_signature(fields: Mapping[str, str], *, presigned: bool) -> V4Signature:
    def malformed(why: str) -> WireError:
        fault = (
            WireErrorKind.MALFORMED_PRESIGNED_URL
            if presigned
            else WireErrorKind.MALFORMED_AUTHORIZATION
        )
        return WireError(fault, f"The request's authorization is malformed: {why}.")

    if fields.get("Algorithm") != ALGORITHM:
        raise malformed(f"the algorithm must be {ALGORITHM}")
    credential = _CREDENTIAL.fullmatch(fields.get("Credential", ""))
    if not credential:
        raise malformed("the Credential must be KEY/YYYYMMDD/REGION/SERVICE/aws4_request")
    access_key, day, region, service = credential.groups()
    timestamp = fields.get("Date", "")
    signed_at = _read_timestamp(timestamp)
    if signed_at is None or not timestamp.startswith(day):
        raise malformed("X-Amz-Date must be YYYYMMDDTHHMMSSZ, on the day of the Credential")
    signed_headers = fields.get("SignedHeaders", "").split(";")
    if "host" not in signed_headers:
        raise malformed("SignedHeaders must include host")
    if not fields.get("Signature"):
        raise malformed("it has no Signature")
    lifetime = fields.get("Expires", "") if presigned else "0"
    if not _NUMBER.fullmatch(lifetime) or int(lifetime) > MAX_PRESIGNED_SECONDS:
        raise malformed(f"X-Amz-Expires must be from 0 to {MAX_PRESIGNED_SECONDS} seconds")
    return V4Signature(
        access_key=access_key,
        region=region,
        service=service,
        signature=fields["Signature"],
        presigned=presigned,
        timestamp=timestamp,
        signed_at=signed_at,
        signed_headers=signed_headers,
        lifetime=int(lifetime),
    )


def _read_timestamp(text: str) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if _TIMESTAMP.fullmatch(text) else None
    except ValueError:
        return None
