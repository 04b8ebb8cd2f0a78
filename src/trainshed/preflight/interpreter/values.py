"""What a variable holds while a program is traced: a plain constant, or one of these."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

Value = Any
UNKNOWN_PART = "\0"  # in text, a part that isn't known
MAX_TEXT, MAX_ITEMS = 4096, 256
CONSTANTS = (str, int, float, bytes, type(None))


@dataclass(eq=False)
class Unknown:
    name: str = ""  # where it comes from: "torch.cuda", "transformers.Trainer().train"
    text: str = ""  # of a string, or of a collection's members, with holes
    origin: Any = None  # the recorded call that it is a result of
    could_be: tuple[Value, ...] = ()  # the program's own objects that it may stand for


@dataclass(frozen=True)
class UnsetVariable:
    """The None that came from asking for an environment variable that isn't set."""

    variable: str


class PathValue(str):
    """A pathlib.Path."""


class Mutable:
    created_at = 0  # the course's clock
    incomplete = False  # it may have changed in ways that weren't followed


class ListValue(list[Value], Mutable):
    pass


class DictValue(dict[Value, Value], Mutable):
    view_of: Any = None  # the names that change when it does, as with vars()


def as_operand(value: Value) -> Value:
    """What operators should see."""
    if isinstance(value, UnsetVariable):
        return None
    if isinstance(value, ListValue | DictValue) and value.incomplete:
        return any_of([*value.values()] if isinstance(value, DictValue) else value)
    return value


def is_constant(value: Value) -> bool:
    """Whether it is made of constants alone."""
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
    value = as_operand(value)
    return bool(value) if isinstance(value, (*CONSTANTS, list, tuple, dict)) else None


def to_text(value: Value) -> str:
    """What str() would give."""
    value = as_operand(value)
    if isinstance(value, Unknown):
        return value.text or UNKNOWN_PART
    return str(value) if isinstance(value, CONSTANTS) else UNKNOWN_PART


def from_text(text: str) -> Value:
    if len(text) > MAX_TEXT:
        return Unknown()
    return Unknown(text=text if text.strip(UNKNOWN_PART) else "") if UNKNOWN_PART in text else text


def is_text(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Unknown) and bool(value.text))


def merge(first: Value, second: Value) -> Value:
    """What is known of a value that is one of the two."""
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
    """One of these, or something like them."""
    merged = reduce(merge, list(values) or [Unknown()])
    if isinstance(merged, Unknown):
        return merged
    own = () if isinstance(merged, (*CONSTANTS, UnsetVariable)) else (merged,)
    return Unknown(
        text=merged + UNKNOWN_PART if isinstance(merged, str) and merged else "", could_be=own
    )


def member_of(collection: Value) -> Unknown:
    collection = as_operand(collection)
    if isinstance(collection, Unknown):
        return Unknown("", collection.text, collection.origin, collection.could_be)
    return any_of(collection if isinstance(collection, list | tuple | dict) else [])


def members(collection: Value) -> list[Value] | None:
    """None unless all of them are known to be there."""
    collection = as_operand(collection)
    return list(collection) if isinstance(collection, list | tuple | dict) else None
