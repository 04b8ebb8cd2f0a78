"""Defines the abstract values that variables hold. A known constant stands for itself."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

Value = Any
UNKNOWN_PART = "\0"  # stands in a string for a part that isn't known
MAX_TEXT = 4096
MAX_ITEMS = 256
CONSTANTS = (str, int, float, bytes, type(None))


@dataclass(eq=False)
class Unknown:
    """Stands for a value that couldn't be worked out, and holds what is known about it."""

    name: str = ""  # where it comes from: "torch.cuda", "transformers.Trainer().train"
    text: str = ""  # the known parts of a string, or of a collection's members
    origin: Any = None  # the recorded call that it is a result of
    could_be: tuple[Value, ...] = ()  # the program's own objects that it may stand for


@dataclass(frozen=True)
class UnsetVariable:
    """Stands for the None that comes from reading an unset environment variable."""

    variable: str


class PathValue(str):
    """Stands for a pathlib.Path."""


class Mutable:
    """Tracks when a mutable value was created, and whether its contents are fully known."""

    created_at = 0  # by BranchStack.clock
    incomplete = False  # it may have changed in ways that weren't followed


class ListValue(list[Value], Mutable):
    """Stands for a list."""


class DictValue(dict[Value, Value], Mutable):
    """Stands for a dict."""

    view_of: Any = None  # the bindings that change when it does, as with vars()


def as_operand(value: Value) -> Value:
    """Returns a value as operators see it. An incomplete collection becomes Unknown."""
    if isinstance(value, UnsetVariable):
        return None
    if isinstance(value, ListValue | DictValue) and value.incomplete:
        return any_of([*value.values()] if isinstance(value, DictValue) else value)
    return value


def is_constant(value: Value) -> bool:
    """Returns whether a value is made of known constants alone."""
    waiting = [value]
    for _ in range(8 * MAX_ITEMS):
        if not waiting:
            return True
        each = waiting.pop()
        if isinstance(each, list | tuple | dict) and not getattr(each, "incomplete", False):
            waiting += each.values() if isinstance(each, dict) else each
        elif not isinstance(each, CONSTANTS):
            return False
    return False


def truth(value: Value) -> bool | None:
    """Returns what bool() would give, or None if that isn't known."""
    value = as_operand(value)
    return bool(value) if isinstance(value, (*CONSTANTS, list, tuple, dict)) else None


def to_text(value: Value) -> str:
    """Returns what str() would give, with UNKNOWN_PART for what isn't known."""
    value = as_operand(value)
    if isinstance(value, Unknown):
        return value.text or UNKNOWN_PART
    return str(value) if isinstance(value, CONSTANTS) else UNKNOWN_PART


def from_text(text: str) -> Value:
    """Converts text that may have unknown parts to a value."""
    if len(text) > MAX_TEXT:
        return Unknown()
    if UNKNOWN_PART not in text:
        return text
    return Unknown(text=text if text.strip(UNKNOWN_PART) else "")


def is_text(value: Value) -> bool:
    """Returns whether a value is a string of which at least a part is known."""
    return isinstance(value, str) or (isinstance(value, Unknown) and bool(value.text))


def merge(first: Value, second: Value) -> Value:
    """Returns what is known about a value that is one of these two."""
    same_constant = type(first) is type(second) and isinstance(first, (*CONSTANTS, UnsetVariable))
    if first is second or (same_constant and first == second):
        return first
    both = [value for value in (first, second) if value is not None]
    unknowns = [value for value in both if isinstance(value, Unknown)]
    names = {getattr(value, "name", "") if value in unknowns else "" for value in both}
    own = [value for value in both if not isinstance(value, (*CONSTANTS, UnsetVariable, Unknown))]
    own += [each for unknown in unknowns for each in unknown.could_be]
    text = ""
    if is_text(first) and is_text(second):
        texts = [to_text(first), to_text(second)]
        common = os.path.commonprefix(texts)  # noqa: RUF071 - letters are meant, not folders
        text = common if texts[0] == texts[1] else common + UNKNOWN_PART
    return Unknown(
        names.pop() if len(names) == 1 else "",
        text if text.strip(UNKNOWN_PART) else "",
        next((unknown.origin for unknown in unknowns if unknown.origin), None),
        tuple({id(each): each for each in own}.values())[:16],
    )


def any_of(values: Iterable[Value]) -> Unknown:
    """Returns an Unknown that is one of these values, or something like them."""
    merged = reduce(merge, list(values) or [Unknown()])
    if isinstance(merged, Unknown):
        return merged
    own = () if isinstance(merged, (*CONSTANTS, UnsetVariable)) else (merged,)
    return Unknown(
        text=merged + UNKNOWN_PART if isinstance(merged, str) and merged else "", could_be=own
    )


def member_of(collection: Value) -> Unknown:
    """Returns an Unknown that stands for any member of a collection."""
    collection = as_operand(collection)
    if isinstance(collection, Unknown):
        return Unknown("", collection.text, collection.origin, collection.could_be)
    return any_of(collection if isinstance(collection, list | tuple | dict) else [])


def members(collection: Value) -> list[Value] | None:
    """Returns a collection's members, or None unless all of them are known to be there."""
    collection = as_operand(collection)
    return list(collection) if isinstance(collection, list | tuple | dict) else None
