"""Reading and setting attributes and items."""

from contextlib import suppress
from functools import reduce
from pathlib import PurePosixPath

from trainshed.preflight.interpreter.branches import UNSET
from trainshed.preflight.interpreter.facts import Call, MissingVariable, mark_retained
from trainshed.preflight.interpreter.models.environ import Environment
from trainshed.preflight.interpreter.objects import (
    Arguments,
    Class,
    Function,
    Instance,
    Method,
    Module,
)
from trainshed.preflight.interpreter.state import Process
from trainshed.preflight.interpreter.values import (
    CONSTANTS,
    DictValue,
    ListValue,
    PathValue,
    Unknown,
    UnsetVariable,
    Value,
    any_of,
    as_operand,
    member_of,
    merge,
)

_MAX_NAME = 200
_HOOKS_ON_IMPORT = ("sys.modules", "sys.meta_path", "sys.path_hooks", "builtins.__import__")
# Replacing any of these changes what we think we know of the libraries.
_MODELLED = ("torch", "os", "argparse", "transformers", "builtins", "numpy", "subprocess")


def attribute(process: Process, owner: Value, name: str) -> Value:
    match owner:
        case Unknown(could_be=()):
            return _of_library(process, owner, name)
        case Unknown():
            found = [attribute(process, each, name) for each in owner.could_be]
            return reduce(merge, found, Unknown(f"{owner.name}.{name}"))
        case Module():
            return owner.names[name] if name in owner.names else Unknown()
        case Instance():
            return _of_instance(process, owner, name)
        case Class():
            return class_attribute(process, owner, name, owner)
        case PathValue() if name in ("parent", "name", "stem", "suffix"):
            part = getattr(PurePosixPath(owner), name)
            return part if isinstance(part, str) else PathValue(part)
        case PathValue() if name in ("parents", "parts", "suffixes"):
            return Unknown()
        case Function() | Method() | int() | float() | None | UnsetVariable():
            return Unknown()
    return Method(owner, name)


def class_attribute(process: Process, cls: Class, name: str, receiver: Value) -> Value:
    holder, base = cls.bindings_with(name), cls.library_base
    if holder is None:
        return Unknown(f"{base or ''}().{name}")
    value = holder[name]
    if not isinstance(value, Function):
        # A library's base class, such as Enum, may have made something else of it.
        return value if base is None else merge(value, Unknown())
    if value.kind == "classmethod":
        return Method(receiver.cls if isinstance(receiver, Instance) else receiver, name, value)
    if value.kind == "staticmethod" or not isinstance(receiver, Instance):
        return value
    method = Method(receiver, name, value)
    return process.call(method, Arguments()) if value.kind == "property" else method


def as_dict_value(process: Process, instance: Instance) -> Value:
    names = instance.names
    table = process.branches.new_value({name: names[name] for name in names}, not names.incomplete)
    if isinstance(table, DictValue):
        table.view_of = names
    return table


def set_attribute(process: Process, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Instance) and name == "__dict__":
        owner.names.forget_values()
    elif isinstance(owner, Instance):
        holder = owner.cls and owner.cls.bindings_with(name)
        owner.names.set(name, value, otherwise=holder[name] if holder else UNSET)
    elif isinstance(owner, Module | Class):
        owner.names.set(name, value)
    elif isinstance(owner, Unknown):
        for each in owner.could_be:
            with process.maybe_run():
                set_attribute(process, each, name, value)
        if isinstance(owner.origin, Call):
            owner.origin.changed.add(name)
        _set_in_library(process, f"{owner.name}.{name}", value)
    elif hasattr(owner, "incomplete"):
        owner.incomplete = True


def item(process: Process, owner: Value, key: Value) -> Value:
    if isinstance(owner, Environment):
        value = owner.get(key)
        if not isinstance(value, UnsetVariable):
            return value
        process.facts.missing_variables.append(MissingVariable(process.point(), value.variable))
        return Unknown()
    owner, key = as_operand(owner), as_operand(key)
    if isinstance(owner, str | list | tuple | dict) and isinstance(key, (*CONSTANTS, slice)):
        with suppress(LookupError, TypeError, ValueError):
            return process.branches.new_value(owner[key])  # type: ignore[index]
        return Unknown()
    if isinstance(owner, Unknown):
        # What is left of a text after cutting it is unknown, but a list's member is like the rest.
        member = member_of(owner)
        return Unknown(origin=owner.origin) if isinstance(key, slice) else member
    return any_of(owner.values()) if isinstance(owner, dict) else member_of(owner)


def set_item(process: Process, owner: Value, key: Value, value: Value) -> None:
    if isinstance(owner, Environment):
        owner.set(key, value)
    elif isinstance(owner, DictValue):
        named = isinstance(key, CONSTANTS)
        if not named:
            mark_retained(value)
        if named and key in owner and not owner.view_of:
            unsure = process.branches.entered_since(owner.created_at)
            owner[key] = merge(owner[key], value) if unsure else value
        else:
            change(process, owner, followed=named)
            owner[key if named else None] = value
    elif isinstance(owner, ListValue):
        change(process, owner, followed=False)
    elif isinstance(owner, Unknown):
        for each in owner.could_be:
            with process.maybe_run():
                set_item(process, each, key, value)
        process.path_changed |= owner.name == "sys.path"
        process.escape(value)


def change(process: Process, container: ListValue | DictValue, followed: bool) -> None:
    container.incomplete |= (
        not followed or process.branches.entered_since(container.created_at) is not None
    )
    if isinstance(container, DictValue) and container.view_of:
        container.view_of.forget_values()


def _of_instance(process: Process, instance: Instance, name: str) -> Value:
    if name in instance.names:
        return instance.names[name]
    if name == "__dict__":
        return as_dict_value(process, instance)
    if instance.cls is None:
        return Unknown()
    value = class_attribute(process, instance.cls, name, instance.super_of or instance)
    overridden = instance.names.incomplete and not isinstance(value, Function | Method | Unknown)
    return merge(value, Unknown()) if overridden else value


def _of_library(process: Process, owner: Unknown, name: str) -> Value:
    dotted = f"{owner.name if len(owner.name) < _MAX_NAME else ''}.{name}"
    if dotted == "os.environ":
        return process.environment
    if dotted == "sys.argv":
        return process.argv
    if dotted == "sys.executable":
        return "python"
    if dotted in ("os.sep", "os.path.sep"):
        return "/"
    if dotted == "typing.TYPE_CHECKING":
        return False
    if dotted in ("sys.platform", "os.name"):
        return "linux" if name == "platform" else "posix"
    process.path_changed |= dotted in _HOOKS_ON_IMPORT
    if owner.text and not owner.name:
        return Method(owner, name)
    return Unknown(dotted, origin=owner.origin)


def _set_in_library(process: Process, dotted: str, value: Value) -> None:
    if dotted == "sys.argv":
        process.argv = value
    elif dotted == "sys.path" or dotted in _HOOKS_ON_IMPORT:
        process.path_changed = True
    elif dotted == "sys.excepthook" or (
        dotted.partition(".")[0] in _MODELLED
        and "()" not in dotted
        and not isinstance(value, CONSTANTS)
    ):
        process.state.ran_unknown_code = True
        process.facts.patched.add(dotted.rpartition(".")[2])
    process.escape(value)
