"""Errors that are sent to the client."""

from collections.abc import Mapping
from enum import Enum, auto


class AwsError(Exception):
    """Carries an error with AWS's code for it. `details` become more elements of an S3 error."""

    def __init__(
        self,
        code: str,
        message: str,
        status: int = 400,
        *,
        details: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status
        self.details = details or {}
        self.headers = headers or {}


class WireErrorKind(Enum):
    """Names what can go wrong in any service. Each protocol has its own code for each."""

    UNSIGNED = auto()
    MALFORMED_AUTHORIZATION = auto()
    MALFORMED_PRESIGNED_URL = auto()
    UNSIGNED_HEADER = auto()
    UNKNOWN_KEY = auto()
    WRONG_SIGNATURE = auto()
    CLOCK_SKEW = auto()
    EXPIRED = auto()
    NOT_OFFERED = auto()
    MALFORMED_BODY = auto()
    BODY_TOO_LARGE = auto()
    INVALID_PARAMETER = auto()
    DISK_FULL = auto()
    INTERNAL = auto()


class WireError(Exception):
    """Carries a fault from code that doesn't know which protocol the client speaks."""

    def __init__(self, fault: WireErrorKind, message: str) -> None:
        super().__init__(message)
        self.fault = fault
        self.message = message


def not_offered(what: str, advice: str | None = None) -> WireError:
    """Makes the error for a service, operation or feature that trainshed doesn't have."""
    return WireError(
        WireErrorKind.NOT_OFFERED, f"trainshed does not offer {what}. {advice or ''}".strip()
    )
