"""Converts single values to and from the text that XML, headers and URLs carry."""

import base64
import re
from datetime import UTC, datetime
from email.utils import format_datetime, parsedate_to_datetime
from typing import Any

from trainshed.aws_protocol.service_models import Shape

INTEGER_BITS = {"integer": 32, "long": 64}

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_EPOCH = re.compile(r"[0-9]+(\.[0-9]+)?")


def from_text(shape: Shape, text: str) -> Any:
    """Parses text as a value of the shape's type, or raises ValueError."""
    match shape.type:
        case "string":
            return text
        case "integer" | "long" if _INTEGER.fullmatch(text.strip()):
            return fit_integer(shape, int(text))
        case "float" | "double":
            return float(text)
        case "boolean" if text.lower() in ("true", "false"):
            return text.lower() == "true"
        case "timestamp":
            return read_timestamp(text)
        case "blob":
            return base64.b64decode(text, validate=True)
    raise ValueError(text)


def to_text(shape: Shape, value: Any, timestamp_format: str = "iso8601") -> str:
    if shape.type == "boolean":
        return "true" if value else "false"
    if shape.type == "blob":
        return base64.b64encode(value).decode()
    if isinstance(value, datetime):
        moment = value.astimezone(UTC)
        if (shape.timestamp_format or timestamp_format) == "rfc822":
            return http_date(moment)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return str(value)


def http_date(moment: datetime) -> str:
    return format_datetime(moment.astimezone(UTC), usegmt=True)


def fit_integer(shape: Shape, number: int) -> int:
    """Returns a number if it fits the shape's integer type, and otherwise raises ValueError."""
    limit = 1 << (INTEGER_BITS[shape.type] - 1)
    if not -limit <= number < limit:
        raise ValueError(number)
    return number


def read_timestamp(value: str | float) -> datetime:
    """Parses seconds since the epoch, ISO 8601 or an HTTP date."""
    try:
        if not isinstance(value, str) or _EPOCH.fullmatch(value):
            return datetime.fromtimestamp(float(value), UTC)
        iso = value[:4].isdigit()
        moment = datetime.fromisoformat(value) if iso else parsedate_to_datetime(value)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (OverflowError, OSError):
        raise ValueError(value) from None
