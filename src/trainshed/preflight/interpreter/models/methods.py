"""Methods of text, paths, lists, dictionaries and os.environ."""

from contextlib import suppress
from posixpath import join

from trainshed.preflight.interpreter import attributes, operators
from trainshed.preflight.interpreter.facts import mark_retained
from trainshed.preflight.interpreter.models import library
from trainshed.preflight.interpreter.models.argparse import Parser
from trainshed.preflight.interpreter.models.environ import Environment
from trainshed.preflight.interpreter.objects import Arguments
from trainshed.preflight.interpreter.state import Process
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

_OF_TEXT = {
    *("lower", "upper", "strip", "lstrip", "rstrip", "split", "rsplit", "replace", "partition"),
    *("rpartition", "startswith", "endswith", "removeprefix", "removesuffix", "isdigit", "title"),
}
_OF_PATHS = {
    *("open", "read_text", "read_bytes", "write_text", "write_bytes", "mkdir", "touch", "glob"),
    *("rglob", "iterdir", "exists", "is_file", "is_dir", "rename", "symlink_to", "unlink"),
}


def call_method(process: Process, receiver: Value, name: str, arguments: Arguments) -> Value:
    if isinstance(receiver, Parser):
        return receiver.call(process, name, arguments)
    if isinstance(receiver, Environment):
        return _of_environment(process, receiver, name, arguments)
    if isinstance(receiver, DictValue):
        return _of_table(process, receiver, name, arguments)
    if isinstance(receiver, ListValue | tuple):
        return _of_sequence(process, receiver, name, arguments)
    if isinstance(receiver, str | Unknown):
        return _of_text(process, receiver, name, arguments)
    return Unknown()


def _of_text(process: Process, text: str | Unknown, name: str, arguments: Arguments) -> Value:
    given = arguments.positional
    if name in _OF_PATHS or (isinstance(text, PathValue) and name == "replace"):
        with_path = Arguments([text, *given], arguments.named, arguments.complete)
        return library.call_library(process, Unknown(f"pathlib.Path.{name}"), with_path)
    if name in ("resolve", "absolute"):
        return operators.as_path(process.path(text))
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
        return process.branches.new_value(list(map(from_text, text.text.split())), complete=False)
    if (
        name in _OF_TEXT
        and is_constant((text, given))
        and not arguments.named
        and arguments.complete
    ):
        with suppress(TypeError, ValueError):
            return process.branches.new_value(getattr(str(text), name)(*given))
    return Unknown()


def _of_sequence(
    process: Process, items: ListValue | tuple[Value, ...], name: str, arguments: Arguments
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
        return process.branches.new_value(list(items), not items.incomplete)
    added = [first] if name == "append" else members(first) if name == "extend" else None
    attributes.change(process, items, followed=added is not None and len(items) < MAX_ITEMS)
    if name in ("append", "extend") and len(items) < MAX_ITEMS:
        items += [member_of(first)] if added is None else added
        mark_retained(first)
        return None
    return member_of(items)


def _of_table(process: Process, table: DictValue, name: str, arguments: Arguments) -> Value:
    key, default = as_operand(arguments.get(0)), arguments.get(1)
    readable = not table.incomplete and isinstance(key, CONSTANTS)
    if name == "get":
        return table.get(key, default) if readable else any_of([*table.values(), default])
    if name in ("keys", "values", "items"):
        return process.branches.new_value(list(getattr(table, name)()), not table.incomplete)
    if name == "copy":
        return process.branches.new_value(dict(table), not table.incomplete)
    if name == "update" and arguments.complete and isinstance(key or DictValue(), DictValue):
        for each, value in {**(key or {}), **arguments.named}.items():
            attributes.set_item(process, table, each, value)
        return None
    followed = readable and name in ("pop", "setdefault")
    attributes.change(process, table, followed)
    return getattr(table, name)(key, default) if followed else any_of([*table.values(), default])


def _of_environment(
    process: Process, environment: Environment, name: str, arguments: Arguments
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
