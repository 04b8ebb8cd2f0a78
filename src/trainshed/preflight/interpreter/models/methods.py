"""Models the methods of strings, paths, lists, dictionaries and os.environ."""

from __future__ import annotations

from contextlib import suppress
from posixpath import join
from typing import TYPE_CHECKING

from trainshed.preflight.interpreter import attributes, operators
from trainshed.preflight.interpreter.facts import mark_retained
from trainshed.preflight.interpreter.models import library
from trainshed.preflight.interpreter.models.argparse import Parser
from trainshed.preflight.interpreter.models.environ import Environment
from trainshed.preflight.interpreter.objects import Arguments
from trainshed.preflight.interpreter.values import (
    CONSTANTS,
    MAX_ITEMS,
    DictValue,
    ListValue,
    PathValue,
    Unknown,
    Value,
    any_of,
    as_operand,
    from_text,
    is_constant,
    member_of,
    members,
    to_text,
)

if TYPE_CHECKING:
    from trainshed.preflight.interpreter.interpreter import Interpreter


_TEXT_METHODS = {
    *("lower", "upper", "strip", "lstrip", "rstrip", "split", "rsplit", "replace", "partition"),
    *("rpartition", "startswith", "endswith", "removeprefix", "removesuffix", "isdigit", "title"),
}
_PATH_METHODS = {
    *("open", "read_text", "read_bytes", "write_text", "write_bytes", "mkdir", "touch", "glob"),
    *("rglob", "iterdir", "exists", "is_file", "is_dir", "rename", "symlink_to", "unlink"),
}


def call_method(
    interpreter: Interpreter, receiver: Value, name: str, arguments: Arguments
) -> Value:
    """Follows a method call on a value of a modelled type."""
    if isinstance(receiver, Parser):
        return receiver.call(interpreter, name, arguments)
    if isinstance(receiver, Environment):
        return _environ_method(interpreter, receiver, name, arguments)
    if isinstance(receiver, DictValue):
        return _dict_method(interpreter, receiver, name, arguments)
    if isinstance(receiver, ListValue | tuple):
        return _sequence_method(interpreter, receiver, name, arguments)
    if isinstance(receiver, str | Unknown):
        return _text_method(interpreter, receiver, name, arguments)
    return Unknown()


def _text_method(
    interpreter: Interpreter, text: str | Unknown, name: str, arguments: Arguments
) -> Value:
    given = arguments.positional
    if name in _PATH_METHODS or (isinstance(text, PathValue) and name == "replace"):
        with_path = Arguments([text, *given], arguments.named, arguments.complete)
        return library.call_library(interpreter, Unknown(f"pathlib.Path.{name}"), with_path)
    if name in ("resolve", "absolute"):
        return operators.as_path(interpreter.path(text))
    if name in ("expanduser", "as_posix") and not to_text(text).startswith("~"):
        return text if name == "expanduser" else from_text(str(to_text(text)))
    if name == "joinpath":
        return operators.as_path(join(*map(to_text, [text, *given])))
    if name == "format":
        return operators.format_text(to_text(text), arguments)
    if name == "join" and given:
        parts = members(given[0])
        if parts is None and isinstance(given[0], ListValue):
            parts = [*given[0], Unknown()]
        return Unknown() if parts is None else from_text(to_text(text).join(map(to_text, parts)))
    if name == "split" and isinstance(text, Unknown) and given in ([], [" "]):
        return interpreter.branches.new_value(
            list(map(from_text, text.text.split())), complete=False
        )
    if (
        name in _TEXT_METHODS
        and is_constant((text, given))
        and not arguments.named
        and arguments.complete
    ):
        with suppress(TypeError, ValueError):
            return interpreter.branches.new_value(getattr(str(text), name)(*given))
    return Unknown()


def _sequence_method(
    interpreter: Interpreter, items: ListValue | tuple[Value, ...], name: str, arguments: Arguments
) -> Value:
    first = arguments.get(0)
    if name in ("index", "count") or not isinstance(items, ListValue):
        with suppress(ValueError):
            if (
                name in ("index", "count")
                and is_constant((items, first))
                and not arguments.positional[1:]
            ):
                return getattr(items, name)(first)
        return Unknown()
    if name == "copy":
        return interpreter.branches.new_value(list(items), not items.incomplete)
    added = None
    if name == "append":
        added = [first]
    elif name == "extend":
        added = members(first)
    attributes.note_change(
        interpreter, items, followed=added is not None and len(items) < MAX_ITEMS
    )
    if name in ("append", "extend") and len(items) < MAX_ITEMS:
        items += [member_of(first)] if added is None else added
        mark_retained(first)
        return None
    return member_of(items)


def _dict_method(
    interpreter: Interpreter, mapping: DictValue, name: str, arguments: Arguments
) -> Value:
    key, default = as_operand(arguments.get(0)), arguments.get(1)
    readable = not mapping.incomplete and isinstance(key, CONSTANTS)
    if name == "get":
        return mapping.get(key, default) if readable else any_of([*mapping.values(), default])
    if name in ("keys", "values", "items"):
        return interpreter.branches.new_value(
            list(getattr(mapping, name)()), not mapping.incomplete
        )
    if name == "copy":
        return interpreter.branches.new_value(dict(mapping), not mapping.incomplete)
    if name == "update" and arguments.complete and isinstance(key or DictValue(), DictValue):
        for each, value in {**(key or {}), **arguments.named}.items():
            attributes.set_item(interpreter, mapping, each, value)
        return None
    followed = readable and name in ("pop", "setdefault")
    attributes.note_change(interpreter, mapping, followed)
    return (
        getattr(mapping, name)(key, default) if followed else any_of([*mapping.values(), default])
    )


def _environ_method(
    interpreter: Interpreter, environment: Environment, name: str, arguments: Arguments
) -> Value:
    variable, default = arguments.get(0, "key"), arguments.get(1, "default")
    if name in ("get", "setdefault", "pop"):
        value = environment.get(variable, default)
        if name != "get":
            environment.set(variable, value if name == "setdefault" else Unknown())
        return value
    if name == "copy":
        return environment.copy()
    if (
        name == "update"
        and arguments.complete
        and isinstance(as_operand(variable) or DictValue(), DictValue)
    ):
        for each, value in {**(variable or {}), **arguments.named}.items():
            environment.set(each, value)
    elif name not in ("items", "keys", "values"):
        environment.forget_values()
    return Unknown()
