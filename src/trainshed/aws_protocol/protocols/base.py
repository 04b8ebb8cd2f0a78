"""Defines what every protocol does for one request."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from trainshed.aws_protocol.errors import AwsError, WireError, WireErrorKind
from trainshed.aws_protocol.http import HttpRequest, HttpResponse
from trainshed.aws_protocol.payload import Payload
from trainshed.aws_protocol.service import BoundService, Reply

Codes = Mapping[WireErrorKind, tuple[str, int]]


class Protocol(ABC):
    """Parses one request, and serialises its reply or its error."""

    codes: Codes  # the error code and HTTP status for each fault

    def __init__(self, request_id: str) -> None:
        self.request_id = request_id

    @abstractmethod
    def operation(self, service: BoundService, request: HttpRequest, payload: Payload) -> str:
        """Returns the name of the operation that is asked for, whether or not we offer it."""

    @abstractmethod
    def parse(
        self, service: BoundService, operation: str, request: HttpRequest, payload: Payload
    ) -> dict[str, Any]:
        """Returns the request's parameters, validated."""

    @abstractmethod
    def serialize(self, service: BoundService, operation: str, reply: Reply) -> HttpResponse: ...

    @abstractmethod
    def serialize_error(self, error: AwsError) -> HttpResponse: ...

    def translate(self, error: WireError) -> AwsError:
        """Gives a fault this protocol's error code and HTTP status."""
        code, status = self.codes[error.fault]
        return AwsError(code, error.message, status)


def blame(error: AwsError) -> str:
    """Returns AWS's word for the side that caused an error."""
    return "Sender" if error.status < 500 else "Receiver"
