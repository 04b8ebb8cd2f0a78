"""Gives the program's own declarations and arguments to the real argparse."""

import argparse
import ast
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NoReturn

from trainshed.preflight.interpreter.branches import Bindings
from trainshed.preflight.interpreter.facts import Call, ParseResult, ProgramPoint
from trainshed.preflight.interpreter.models import effects
from trainshed.preflight.interpreter.objects import Arguments, Class, Instance
from trainshed.preflight.interpreter.state import Process, Raised
from trainshed.preflight.interpreter.values import (
    CONSTANTS,
    ListValue,
    Mutable,
    Unknown,
    Value,
    as_operand,
    is_constant,
    members,
    truth,
)

_TYPES: dict[str, Callable[[str], Any]] = {
    **{each.__name__: each for each in (int, float, str, bool)},
    "json.loads": json.loads,
}
_SETTINGS = ("action", "nargs", "const", "default", "type", "choices", "required", "dest")
_COSMETIC = {"prog", "usage", "description", "epilog", "formatter_class", "conflict_handler"}
_FALSE = ("false", "0", "no", "none", "null", "off")


class _Refused(Exception):
    pass


class _RealParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _Refused(message)


@dataclass(frozen=True)
class _Declaration:
    point: ProgramPoint
    flags: list[str]
    settings: dict[str, Value]
    sure: bool


class Parser(Mutable):
    """`open` means that it may know arguments that we don't."""

    def __init__(self, process: Process, arguments: Arguments) -> None:
        self.created_at = process.branches.clock
        self._declarations: list[_Declaration] = []
        self._defaults: dict[str, Value] = {}
        self._registers_types = False
        self._abbreviations = truth(arguments.named.get("allow_abbrev", True)) is not False
        others = arguments.named.keys() - _COSMETIC - {"allow_abbrev", "add_help", "parents"}
        parents = members(arguments.named.get("parents", ()))
        self.incomplete = bool(others) or not arguments.complete or parents is None
        for parent in parents or []:
            self.incomplete |= not isinstance(parent, Parser) or parent.incomplete
            if isinstance(parent, Parser):
                self._declarations += parent._declarations
                self._defaults |= parent._defaults

    def call(self, process: Process, name: str, arguments: Arguments) -> Value:
        sure = process.branches.entered_since(self.created_at) is None
        if name == "add_argument" and is_constant(arguments.positional) and arguments.complete:
            settings = {k: v for k, v in arguments.named.items() if k in _SETTINGS}
            flags = list(map(str, arguments.positional))
            self._declarations.append(_Declaration(process.point(), flags, settings, sure))
            return Unknown(could_be=(self,))  # to change the action is to change the parser
        if name in ("add_argument_group", "add_mutually_exclusive_group"):
            return self
        if name == "set_defaults" and arguments.complete:
            self._defaults |= {k: v if sure else Unknown() for k, v in arguments.named.items()}
        elif name in ("parse_args", "parse_known_args"):
            namespace, rest = self._parse(process, arguments, strict=name == "parse_args")
            return namespace if name == "parse_args" else (namespace, rest)
        elif name == "error":
            raise Raised
        elif not name.startswith(("print_", "format_")):
            self.incomplete = True
            self._registers_types |= name == "register"
        return Unknown()

    def _parse(self, process: Process, arguments: Arguments, strict: bool) -> tuple[Value, Value]:
        given = arguments.get(0, "args")
        argv = members(process.argv) if given is None else members(given)
        words = argv[given is None :] if argv is not None else None
        if words is None or self._registers_types or not all(isinstance(w, str) for w in words):
            return Unknown(), Unknown()
        if arguments.get(1, "namespace") is not None:
            process.escape(namespace := arguments.get(1, "namespace"))
            if isinstance(namespace, Instance):
                namespace.names.forget_values()
            return Unknown(), Unknown()
        point = process.point()
        declared = {flag: each.point for each in self._declarations for flag in each.flags}
        try:
            real = self._build(process)
            values, rest = real.parse_known_args(words)
            if strict and rest and not self.incomplete:
                real.error(f"unrecognized arguments: {' '.join(rest)}")
        except (AttributeError, TypeError):  # so would the script's own, with such a default
            return Unknown(), Unknown()
        except _Refused as refusal:
            if not self.incomplete:
                process.facts.parses.append(ParseResult(point, str(refusal), declared))
            return Unknown(), Unknown()
        ignored = tuple(word for word in rest if word.startswith("--") and not self.incomplete)
        process.facts.parses.append(
            ParseResult(point, None, declared, ignored, self._misread(words))
        )
        namespace = Instance(None, Bindings(process.branches))
        for name, value in vars(values).items():
            namespace.names.set(name, process.branches.new_value(value))
        return namespace, process.branches.new_value(rest, not self.incomplete)

    def _build(self, process: Process) -> _RealParser:
        real = _RealParser(
            prog="",
            add_help=False,
            conflict_handler="resolve",
            allow_abbrev=self._abbreviations and not self.incomplete,
        )
        real.add_argument("-h", "--help", action="store_true")
        for declaration in self._declarations:
            try:
                real.add_argument(*declaration.flags, **_real_settings(process, declaration))
            except (TypeError, ValueError, IndexError):
                self.incomplete = True
        real.set_defaults(**self._defaults)
        return real

    def _misread(self, words: list[Any]) -> tuple[tuple[str, str, str], ...]:
        """Options that are given as false and come out true."""
        given = dict(pairwise(words))
        return tuple(
            (flag, given[flag], how)
            for each in self._declarations
            for flag in each.flags
            if given.get(flag, "").lower() in _FALSE
            for how, found in (
                ("type=bool", getattr(each.settings.get("type"), "name", "") == "bool"),
                ("action='store_true'", each.settings.get("action") == "store_true"),
            )
            if found
        )


def _real_settings(process: Process, declaration: _Declaration) -> dict[str, Any]:
    """Raises ValueError if they can't be followed."""
    settings = dict(declaration.settings)
    action, kind = settings.get("action"), settings.get("type")
    if getattr(action, "name", "") == "argparse.BooleanOptionalAction":
        settings["action"] = argparse.BooleanOptionalAction
    elif action in ("help", "version") or not is_constant(
        [action, *map(settings.get, ("nargs", "dest"))]
    ):
        raise ValueError(action)
    real_type = _TYPES.get(kind.name) if isinstance(kind, Unknown) else None
    if kind is not None:
        settings["type"] = real_type or partial(_convert, process, kind)
    if not is_constant(settings.get("choices")) or (kind is not None and real_type is None):
        settings.pop("choices", None)
    if "required" in settings:
        settings["required"] = declaration.sure and truth(settings["required"]) is True
    if not declaration.sure:
        if not declaration.flags or not declaration.flags[0].startswith("-"):
            raise ValueError(declaration.flags)
        # Another branch may declare it differently.
        return {"nargs": "*", "default": Unknown(), "type": lambda text: Unknown()} | (
            {"dest": settings["dest"]} if "dest" in settings else {}
        )
    if action in ("append", "extend", "count", "append_const"):
        default = settings.get("default")
        if not is_constant(default):
            raise ValueError(default)
        settings["default"] = list(default) if isinstance(default, ListValue | tuple) else default
    return settings


def _convert(process: Process, converter: Value, text: str) -> Value:
    with suppress(Raised):
        return process.call(converter, Arguments([text]))
    return Unknown()


class DataclassParser(Parser):
    """transformers' HfArgumentParser. What the script's own classes don't take is its own."""

    def __init__(self, process: Process, arguments: Arguments) -> None:
        super().__init__(process, Arguments())
        given = arguments.get(0, "dataclass_types")
        self._classes = members(given) or [given]
        self.incomplete = True

    def call(self, process: Process, name: str, arguments: Arguments) -> Value:
        argv = members(process.argv)
        whole = argv is not None and is_constant(argv) and not arguments.values and len(argv) % 2
        if name != "parse_args_into_dataclasses" or not argv or not whole or self._declarations:
            return super().call(process, name, arguments) if name == "add_argument" else Unknown()
        given = {
            str(flag).lstrip("-").replace("-", "_"): _literal(str(value))
            for flag, value in zip(argv[1::2], argv[2::2], strict=True)
        }
        own = {
            index: _fill(process, cls, given)
            for index, cls in enumerate(self._classes)
            if isinstance(cls, Class)
        }
        libraries = [cls for cls in self._classes if isinstance(cls, Unknown)]
        derived = any(each.cls and each.cls.library_base for each in own.values())
        if len(libraries) == 1 and not derived:
            with process.maybe_run():  # it also takes abbreviations, and --no_ before a name
                named = {k: v for k, v in given.items() if not k.startswith("no_")}
                effects.record(process, libraries[0], Arguments(named=named))
        return tuple(own.get(index, Unknown()) for index in range(len(self._classes)))


def _fill(process: Process, cls: Class, given: dict[str, Value]) -> Instance:
    """Takes its fields out of `given`."""
    instance = Instance(cls, Bindings(process.branches))
    for each in cls.with_ancestors():
        for name in each.fields:
            default = each.names[name] if name in each.names else Unknown()
            if isinstance(default, Unknown) and isinstance(default.origin, Call):
                default = default.origin.arguments.named.get("default", Unknown())
            if name not in instance.names:
                instance.names.set(name, given.pop(name, default))
    if cls.bindings_with("__post_init__") is not None:
        with process.maybe_run():
            function = (cls.bindings_with("__post_init__") or instance.names)["__post_init__"]
            process.call(function, Arguments([instance]))
    return instance


def _literal(text: str) -> Value:
    with suppress(ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
        value = ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
        return value if isinstance(as_operand(value), CONSTANTS) else Unknown()
    return text


MODELS: dict[str, Callable[[Process, Arguments], Value]] = {
    "argparse.ArgumentParser": Parser,
    "transformers.HfArgumentParser": DataclassParser,
    "transformers.hf_argparser.HfArgumentParser": DataclassParser,
}
