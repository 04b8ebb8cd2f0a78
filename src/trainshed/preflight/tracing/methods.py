"""Methods of text, paths, lists, dictionaries and os.environ."""

from contextlib import suppress
from posixpath import join

from trainshed.preflight.tracing import access, library, operators
from trainshed.preflight.tracing.argparsing import Parser
from trainshed.preflight.tracing.environment import Environment
from trainshed.preflight.tracing.facts import keep
from trainshed.preflight.tracing.objects import Arguments
from trainshed.preflight.tracing.process import Process
from trainshed.preflight.tracing.values import (
    CONSTANTS,
    MAX_ITEMS,
    Items,
    PathText,
    Table,
    Unknown,
    Value,
    any_of,
    from_text,
    known,
    member_of,
    members,
    plain,
    text_of,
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
    if isinstance(receiver, Table):
        return _of_table(process, receiver, name, arguments)
    if isinstance(receiver, Items | tuple):
        return _of_sequence(process, receiver, name, arguments)
    if isinstance(receiver, str | Unknown):
        return _of_text(process, receiver, name, arguments)
    return Unknown()


def _of_text(process: Process, text: str | Unknown, name: str, arguments: Arguments) -> Value:
    given = arguments.positional
    if name in _OF_PATHS or (isinstance(text, PathText) and name == "replace"):
        with_path = Arguments([text, *given], arguments.named, arguments.complete)
        return library.call_library(process, Unknown(f"pathlib.Path.{name}"), with_path)
    if name in ("resolve", "absolute"):
        return operators.as_path(process.path(text))
    if name in ("expanduser", "as_posix") and not text_of(text).startswith("~"):
        return text if name == "expanduser" else from_text(str(text_of(text)))
    if name == "joinpath":
        return operators.as_path(join(*map(text_of, [text, *given])))
    if name == "format":
        return operators.format_text(text_of(text), arguments)
    if name == "join" and given:
        parts = members(given[0])
        if parts is None and isinstance(given[0], Items):
            parts = [*given[0], Unknown()]
        return Unknown() if parts is None else from_text(text_of(text).join(map(text_of, parts)))
    if name == "split" and isinstance(text, Unknown) and given in ([], [" "]):
        return process.course.adopt(list(map(from_text, text.text.split())), complete=False)
    if name in _OF_TEXT and known((text, given)) and not arguments.named and arguments.complete:
        with suppress(TypeError, ValueError):
            return process.course.adopt(getattr(str(text), name)(*given))
    return Unknown()


def _of_sequence(
    process: Process, items: Items | tuple[Value, ...], name: str, arguments: Arguments
) -> Value:
    first = arguments.get(0)
    if name in ("index", "count") or not isinstance(items, Items):
        with suppress(ValueError):
            if (
                name in ("index", "count")
                and known((items, first))
                and not arguments.positional[1:]
            ):
                return getattr(items, name)(first)
        return Unknown()
    if name == "copy":
        return process.course.adopt(list(items), not items.open)
    added = [first] if name == "append" else members(first) if name == "extend" else None
    access.change(process, items, followed=added is not None and len(items) < MAX_ITEMS)
    if name in ("append", "extend") and len(items) < MAX_ITEMS:
        items += [member_of(first)] if added is None else added
        keep(first)
        return None
    return member_of(items)


def _of_table(process: Process, table: Table, name: str, arguments: Arguments) -> Value:
    key, default = plain(arguments.get(0)), arguments.get(1)
    readable = not table.open and isinstance(key, CONSTANTS)
    if name == "get":
        return table.get(key, default) if readable else any_of([*table.values(), default])
    if name in ("keys", "values", "items"):
        return process.course.adopt(list(getattr(table, name)()), not table.open)
    if name == "copy":
        return process.course.adopt(dict(table), not table.open)
    if name == "update" and arguments.complete and isinstance(key or Table(), Table):
        for each, value in {**(key or {}), **arguments.named}.items():
            access.set_item(process, table, each, value)
        return None
    followed = readable and name in ("pop", "setdefault")
    access.change(process, table, followed)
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
    if name == "update" and arguments.complete and isinstance(plain(variable) or Table(), Table):
        for each, value in {**(variable or {}), **arguments.named}.items():
            environment.set(each, value)
    elif name not in ("items", "keys", "values"):
        environment.forget_values()
    return Unknown()
