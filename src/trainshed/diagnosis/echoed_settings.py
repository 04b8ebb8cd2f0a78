"""Finds the settings that a text itself gives away, since a log may come with no request."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from trainshed.core.withheld_settings import (
    Setting,
    shell_words,
    withheld_options,
    withheld_settings,
)

MAX_LITERAL = 200_000
MAX_LITERALS = 200

# What announces a JSON or Python literal, and the member of a request that it stands for.
_MEMBERS = {
    "Environment": "Environment",
    "environment": "Environment",
    "environ": "Environment",
    "HyperParameters": "HyperParameters",
    "StaticHyperParameters": "HyperParameters",
    "hyperparameters": "HyperParameters",
    "hyper_parameters": "HyperParameters",
    "additional_framework_parameters": "HyperParameters",
    "SM_HPS": "HyperParameters",
    "SM_FRAMEWORK_PARAMS": "HyperParameters",
    "SM_USER_ARGS": "ContainerArguments",
    "ContainerArguments": "ContainerArguments",
    "ContainerEntrypoint": "ContainerArguments",
}
_LITERAL = re.compile(rf"""\b({"|".join(_MEMBERS)})["']?(?: ?[:=] ?|\()'?(?=[{{\[])""")
_LITERAL_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[][{}]""")
_PAIR = re.compile(r"""["']([\w.-]{1,256})["']: ?(["'])((?:(?!\2)[^\\\n]|\\.)*+)""")
_YAML_MAP = re.compile(r"^( *)(Environment|HyperParameters):\n((?:\1 +\S.*\n?)+)", re.MULTILINE)
_VARIABLE = re.compile(r"^(?:\++ )?(export |declare -x )?([A-Z][A-Z0-9_]*)=(.+)", re.MULTILINE)
_COMMAND_LINE = re.compile(r"(?:\.py|\.sh|python[\d.]* -m [\w.]+) (--?[A-Za-z].*)")
# Each holds other settings, which are judged one by one.
_COLLECTIONS = ("SM_HPS", "SM_FRAMEWORK_PARAMS", "SM_USER_ARGS", "SM_TRAINING_ENV")


def echoed_settings(text: str) -> Iterator[Setting]:
    """Reads printed environments, the toolkit's variables, command lines and descriptions."""
    for member, literal in _literals(text):
        if member == "ContainerArguments":
            yield from withheld_settings({member: literal})
        elif isinstance(literal, dict):
            for name, value in literal.items():
                yield from _judged(member, str(name), value)
    for _, member, block in _YAML_MAP.findall(text):
        for name, _, value in (line.strip().partition(": ") for line in block.splitlines()):
            yield from _judged(member, name, value.strip("'"))
    for exported, name, value in dict.fromkeys(_VARIABLE.findall(text)):
        yield from _judged("Environment", name, " ".join(shell_words(value)) if exported else value)
    for options in dict.fromkeys(_COMMAND_LINE.findall(text)):
        yield from _in_command_line(options)


def _judged(member: str, name: str, value: Any) -> Iterator[Setting]:
    text = value if isinstance(value, str) else json.dumps(value, default=str, skipkeys=True)
    if name in _COLLECTIONS:
        return
    if name.startswith("SM_HP_"):
        member, name = "HyperParameters", name.removeprefix("SM_HP_").lower()
    yield from withheld_settings({member: {name: text}})


def _in_command_line(options: str) -> Iterator[Setting]:
    """Yields the settings to withhold from a logged command line.

    AWS's toolkit quotes nothing, so a value there runs up to the next option.
    """
    if options.count('"') % 2:  # the end of a failure reason's Command "..."
        options = options.rpartition('"')[0]
    for option in re.split(r" (?=--[A-Za-z])", options):
        flag, _, value = option.strip().partition(" ")
        if "=" in flag or value.startswith(("'", '"')) or not flag.startswith("--"):
            yield from withheld_options(option)
        else:
            value = re.sub(r" \(\d+ processes\)$", "", value)
            yield from withheld_settings({"ContainerArguments": [flag, value]})


def _literals(text: str) -> Iterator[tuple[str, Any]]:
    seen: set[str] = set()
    for start in _LITERAL.finditer(text):
        source = _balanced(text[start.end() : start.end() + MAX_LITERAL])
        if source not in seen:
            seen.add(source)
            yield _MEMBERS[start[1]], _parsed(source)
        if len(seen) == MAX_LITERALS:
            return


def _balanced(text: str) -> str:
    """Returns the text up to the bracket that closes its first."""
    depth = 0
    for token in _LITERAL_TOKEN.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if not depth:
            return text[: token.end()]
    return text.partition("\n")[0]


def _parsed(source: str) -> Any:
    """Parses a literal. One that was cut short or folded gives the pairs that are whole."""
    with warnings.catch_warnings(action="ignore"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(source)
    pairs = _PAIR.findall(source.partition(" ... ")[0])  # after a cut, quotes no longer pair up
    return {name: value for name, _, value in pairs}
