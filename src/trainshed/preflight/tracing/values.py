"""What a variable holds while a program is traced: a plain constant, or one of these."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

Value = Any
HOLE = "\0"  # in text, a part that isn't known
MAX_TEXT, MAX_ITEMS = 4096, 256
CONSTANTS = (str, int, float, bytes, type(None))


@dataclass(eq=False)
class Unknown:
    name: str = ""  # where it comes from: "torch.cuda", "transformers.Trainer().train"
    text: str = ""  # of a string, or of a collection's members, with holes
    origin: Any = None  # the recorded call that it is a result of
    could_be: tuple[Value, ...] = ()  # the program's own objects that it may stand for


@dataclass(frozen=True)
class Absent:
    """The None that came from asking for an environment variable that isn't set."""

    variable: str


class PathText(str):
    """A pathlib.Path."""


class Mutable:
    born = 0  # the course's clock
    open = False  # it may have changed in ways that weren't followed


class Items(list[Value], Mutable):
    pass


class Table(dict[Value, Value], Mutable):
    view_of: Any = None  # the names that change when it does, as with vars()


def plain(value: Value) -> Value:
    """What operators should see."""
    if isinstance(value, Absent):
        return None
    if isinstance(value, Items | Table) and value.open:
        return any_of([*value.values()] if isinstance(value, Table) else value)
    return value


def known(value: Value) -> bool:
    """Whether it is made of constants alone."""
    waiting = [value]
    for _ in range(8 * MAX_ITEMS):
        if not waiting:
            return True
        each = waiting.pop()
        if isinstance(each, list | tuple | dict) and not getattr(each, "open", False):
            waiting += each.values() if isinstance(each, dict) else each
        elif not isinstance(each, CONSTANTS):
            return False
    return False


def truth(value: Value) -> bool | None:
    value = plain(value)
    return bool(value) if isinstance(value, (*CONSTANTS, list, tuple, dict)) else None


def text_of(value: Value) -> str:
    """What str() would give."""
    value = plain(value)
    if isinstance(value, Unknown):
        return value.text or HOLE
    return str(value) if isinstance(value, CONSTANTS) else HOLE


def from_text(text: str) -> Value:
    if len(text) > MAX_TEXT:
        return Unknown()
    return Unknown(text=text if text.strip(HOLE) else "") if HOLE in text else text


def has_text(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Unknown) and bool(value.text))


def merge(first: Value, second: Value) -> Value:
    """What is known of a value that is one of the two."""
    same_constant = type(first) is type(second) and isinstance(first, (*CONSTANTS, Absent))
    if first is second or (same_constant and first == second):
        return first
    both = [value for value in (first, second) if value is not None]
    unknowns = [value for value in both if isinstance(value, Unknown)]
    names = {getattr(value, "name", "") if value in unknowns else "" for value in both}
    own = [value for value in both if not isinstance(value, (*CONSTANTS, Absent, Unknown))]
    own += [each for unknown in unknowns for each in unknown.could_be]
    text = ""
    if has_text(first) and has_text(second):
        texts = [text_of(first), text_of(second)]
        common = os.path.commonprefix(texts)  # noqa: RUF071 - letters are meant, not folders
        text = common if texts[0] == texts[1] else common + HOLE
    return Unknown(
        names.pop() if len(names) == 1 else "",
        text if text.strip(HOLE) else "",
        next((unknown.origin for unknown in unknowns if unknown.origin), None),
        tuple({id(each): each for each in own}.values())[:16],
    )


def any_of(values: Iterable[Value]) -> Unknown:
    """One of these, or something like them."""
    merged = reduce(merge, list(values) or [Unknown()])
    if isinstance(merged, Unknown):
        return merged
    own = () if isinstance(merged, (*CONSTANTS, Absent)) else (merged,)
    return Unknown(text=merged + HOLE if isinstance(merged, str) and merged else "", could_be=own)


def member_of(collection: Value) -> Unknown:
    collection = plain(collection)
    if isinstance(collection, Unknown):
        return Unknown("", collection.text, collection.origin, collection.could_be)
    return any_of(collection if isinstance(collection, list | tuple | dict) else [])


def members(collection: Value) -> list[Value] | None:
    """None unless all of them are known to be there."""
    collection = plain(collection)
    return list(collection) if isinstance(collection, list | tuple | dict) else None
