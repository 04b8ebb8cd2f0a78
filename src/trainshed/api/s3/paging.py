"""Page sizes, continuation tokens and key encoding, shared by all listings."""

import base64
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar
from urllib.parse import quote

from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.service import Request

MAX_PAGE = 1000

Entry = TypeVar("Entry")


def page_size(request: Request, parameter: str) -> int:
    size: int = request.get(parameter, MAX_PAGE)
    if size < 0:
        raise AwsError("InvalidArgument", f"{parameter} must not be negative.")
    return min(size, MAX_PAGE)


def take_page(entries: Iterable[Entry], size: int) -> tuple[list[Entry], bool]:
    """Returns the first `size` entries, and whether more follow."""
    taken = list(islice(entries, size + 1))
    return taken[:size], 0 < size < len(taken)


def encode_token(last: str) -> str:
    return base64.b64encode(last.encode()).decode()


def decode_token(token: str) -> str:
    try:
        return base64.b64decode(token, validate=True).decode()
    except ValueError:
        raise AwsError("InvalidArgument", "The continuation token provided is incorrect") from None


def listed(request: Request, text: str | None) -> str | None:
    """Encodes a key or prefix as the client asked."""
    return quote(text) if text and "EncodingType" in request else text
