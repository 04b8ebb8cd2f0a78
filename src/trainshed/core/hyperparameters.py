"""Encodes hyperparameters so that a script gets them as they were typed.

A job's launcher reads each value as JSON if it can, as AWS's does. Sent as it is, 3.10 would
arrive as 3.1, 12e3456 as inf, and null as nothing.
"""

import json
import re
from collections.abc import Iterable

from trainshed.core.errors import UserError

_SMALL_NUMBER = re.compile(r"-?[\d.]+[eE]-\d+")


def read_pairs(texts: Iterable[str], what: str) -> dict[str, str]:
    """Reads texts of the form NAME=VALUE. `what` names them in an error."""
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name.strip() and equals):
            raise UserError(f"{what} must be NAME=VALUE, and {text!r} isn't.")
        if name.strip() in pairs:
            raise UserError(f"{name.strip()} is given twice.")
        pairs[name.strip()] = value
    return pairs


def typed_value(text: str) -> int | float | str:
    """Returns a number if printing it gives the same text, and otherwise the text."""
    value = _decode(text)
    if isinstance(value, int | float) and str(value) == text:
        return value
    return text


def encode(text: str, replaced: str | None = None) -> str:
    """Encodes typed text for the training toolkit.

    If it replaces a boolean or a list, and is written as the script gets those, it keeps that
    type in SM_HPS.
    """
    earlier = None if replaced is None else _decode(replaced)
    if isinstance(earlier, bool) and text in ("True", "False"):
        return text.lower()
    value = _decode(text)
    if isinstance(earlier, list) and isinstance(value, list) and str(value) == text:
        return text
    if value == text or not isinstance(typed_value(text), str):
        return text
    return json.dumps(text)


def encode_for_drivers(name: str, text: str) -> str:
    """Encodes typed text for SDK v3's drivers, or refuses text that they would change.

    They decode a value once for SM_HP_* and twice for its argument, so quoting it can't protect
    both. A number such as 1e-4 is let through, since 0.0001 means the same.
    """
    arrives_as = as_drivers_argument(text).replace("'", "")  # they put it between quotes in a shell
    if arrives_as != text and not _SMALL_NUMBER.fullmatch(text):
        raise UserError(
            f"SDK v3 made this job, and its driver would turn {name}={text} into {arrives_as}.",
            fix="Type it that way, or add a letter so that it isn't JSON.",
        )
    return text


def as_argument(encoded: str) -> str:
    """Returns the argument that the training toolkit gives a script for this value."""
    value = _decode(encoded)
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in sorted(value.items()))
    return "" if value is None else str(value)


def as_drivers_argument(encoded: str) -> str:
    """Returns the argument that SDK v3's drivers give a script for this value."""
    value = _decode(encoded)
    if isinstance(value, str):
        value = _decode(value)
    return value if isinstance(value, str) else json.dumps(value)


def _decode(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
