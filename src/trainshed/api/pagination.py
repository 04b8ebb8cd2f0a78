"""Paging tokens: where a page ended, in a form that clients treat as opaque."""

import base64
from typing import Any, TypeVar

from msgspec import DecodeError, json

from trainshed.aws_protocol.errors import WireError, WireErrorKind

Position = TypeVar("Position")


def to_token(position: Any) -> str:
    return base64.urlsafe_b64encode(json.encode(position)).decode()


def from_token(token: str | None, kind: type[Position]) -> Position | None:
    """Decodes a token, or returns None if there is none. Raises if it is invalid."""
    try:
        position = json.decode(base64.urlsafe_b64decode(token), type=kind) if token else None
        numbers = position if isinstance(position, tuple) else [position]
        if all(0 <= number < 2**63 for number in numbers if isinstance(number, int)):
            return position
    except (ValueError, DecodeError):
        pass
    raise WireError(WireErrorKind.INVALID_PARAMETER, "The specified next token is invalid.")
