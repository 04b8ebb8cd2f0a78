"""Defines what all kinds of signature have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from trainshed.aws_protocol.auth.signing import TIME_FORMAT, same_signature
from trainshed.aws_protocol.errors import WireError, WireErrorKind
from trainshed.aws_protocol.http import HttpRequest, check_header
from trainshed.aws_protocol.payload import Payload

MAX_SKEW_SECONDS = 15 * 60


@dataclass(frozen=True)
class ParsedSignature(ABC):
    """Holds what a request says about its signature. None of it is trusted before `verify`."""

    access_key: str
    region: str
    service: str
    signature: str
    presigned: bool

    @abstractmethod
    def verify(self, request: HttpRequest, secret_key: str, body: Iterable[bytes]) -> Payload:
        """Checks the signature, and returns a body that checks itself as it is read."""

    def headers(self, request: HttpRequest) -> dict[str, str]:
        """Returns the request's headers, with those that a presigned URL carries in its query."""
        headers = dict(request.headers)
        for name, value in request.query if self.presigned else ():
            if name.lower().startswith("x-amz-"):
                check_header(name.lower(), value)
                headers.setdefault(name.lower(), value)
        return headers

    def _require_one_of(self, signatures: Iterable[str]) -> None:
        if not any(same_signature(expected, self.signature) for expected in signatures):
            raise WireError(
                WireErrorKind.WRONG_SIGNATURE,
                "The request signature we calculated does not match the signature you provided. "
                "Check your key and signing method.",
            )


def check_clock(signed_at: float) -> None:
    now = time.time()
    if abs(now - signed_at) > MAX_SKEW_SECONDS:
        state = "expired" if signed_at < now else "not yet current"
        raise WireError(
            WireErrorKind.CLOCK_SKEW,
            f"Signature {state}: the request's time is more than {MAX_SKEW_SECONDS // 60} minutes "
            f"from the server's, {time.strftime(TIME_FORMAT, time.gmtime(now))}.",
        )


def check_expiry(expires_at: float) -> None:
    if time.time() > expires_at:
        raise WireError(WireErrorKind.EXPIRED, "Request has expired")


def declared_length(request: HttpRequest) -> int | None:
    length = request.headers.get("content-length")
    return None if length is None else int(length)  # the HTTP server has checked its form
