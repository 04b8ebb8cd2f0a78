"""Finds the settings that aren't known to be harmless, in any request or description."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from trainshed.core.harmless_settings import is_harmless

# The members that hold settings: SageMaker's, and those of a JobSpec.
VARIABLE_MAPS = ("Environment", "environment")
HYPERPARAMETER_MAPS = ("HyperParameters", "StaticHyperParameters", "Parameters", "hyperparameters")
COMMANDS = ("ContainerEntrypoint", "ContainerArguments", "command")

_FLAG = re.compile(r"-[A-Za-z]|--[A-Za-z][\w.-]{0,60}")
_ASSIGNMENT = re.compile(r"-{0,2}([A-Za-z_][\w.-]{0,60})=(?!=*$)(.*)", re.DOTALL)
_SHELL_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")


class Setting(NamedTuple):
    """Holds an environment variable, a hyperparameter or an argument whose value is withheld."""

    name: str
    value: str


Replace = Callable[[Setting], str]


def withheld_settings(record: Any) -> list[Setting]:
    """Lists the settings to withhold, at any depth of dictionaries and lists."""
    found: list[Setting] = []

    def note(setting: Setting) -> str:
        found.append(setting)
        return ""

    replace_settings(record, note)
    return found


def replace_settings(record: Any, replace: Replace) -> Any:
    """Returns a copy of the record, with the values to withhold replaced."""
    if isinstance(record, list):
        return [replace_settings(item, replace) for item in record]
    if not isinstance(record, dict):
        return record
    return {key: _replace_member(key, value, replace) for key, value in record.items()}


def withheld_options(command_line: str) -> Iterator[Setting]:
    """Yields the values to withhold among a text's `--name value` and `NAME=value` pairs."""
    words = shell_words(command_line)
    for before, word in zip(["", *words], words, strict=False):
        if _FLAG.fullmatch(before) or _ASSIGNMENT.fullmatch(word):
            yield from filter(None, [_withheld_argument(before, word)])


def shell_words(text: str) -> list[str]:
    """Splits a command line. Unlike shlex, it takes one that was cut short or never quoted."""
    return [_unquoted(word) for word in _SHELL_WORD.findall(text)]


def _replace_member(key: str, member: Any, replace: Replace) -> Any:
    if key in (*VARIABLE_MAPS, *HYPERPARAMETER_MAPS) and _is_map_of_settings(member):
        return {
            name: _replace_value(name, value, key in VARIABLE_MAPS, replace)
            for name, value in member.items()
        }
    if key in COMMANDS and isinstance(member, list):
        return list(_replace_arguments([str(word) for word in member], replace))
    return replace_settings(member, replace)


def _is_map_of_settings(member: Any) -> bool:
    """Tells a map of settings from a tuning job's range, which may have any name."""
    return isinstance(member, dict) and all(isinstance(v, str | dict) for v in member.values())


def _replace_value(name: str, value: Any, is_variable: bool, replace: Replace) -> Any:
    if isinstance(value, dict):  # a trial component's StringValue or NumberValue
        text = str(next(iter(value.values()), ""))
        text = text.removesuffix(".0") if "NumberValue" in value else text
        if is_harmless(name, text, is_variable):
            return value
        return {"StringValue": replace(Setting(name, text))}
    if is_harmless(name, value, is_variable):
        return value
    placeholder = replace(Setting(name, value))
    # SDK v2 encodes every hyperparameter as JSON, and decodes them when it attaches to a job.
    return json.dumps(placeholder) if not is_variable and _is_json(value) else placeholder


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _replace_arguments(words: Sequence[str], replace: Replace) -> Iterator[str]:
    for before, word in zip(["", *words], words, strict=False):
        setting = _withheld_argument(before, word)
        yield word.removesuffix(setting.value) + replace(setting) if setting else word


def _withheld_argument(before: str, word: str) -> Setting | None:
    """Returns the argument as a setting if it must be withheld.

    It goes by the name of the argument before it, unless it has a name of its own.
    """
    if _FLAG.fullmatch(word):
        return None
    setting = Setting(before.lstrip("-"), word)
    if (assigned := _ASSIGNMENT.fullmatch(word)) and (
        word.startswith("-") or not before.startswith("--")
    ):
        setting = Setting(assigned[1], assigned[2])
    if is_harmless(setting.name, setting.value, is_variable=False):
        return None
    if before == "-c" and len(script := shell_words(word)) > 1:
        pairs = zip(["", *script], script, strict=False)
        return setting if any(_withheld_argument(*pair) for pair in pairs) else None
    return setting


def _unquoted(word: str) -> str:
    return re.sub(r""""([^"]*)"|'([^']*)'""", lambda quoted: quoted[1] or quoted[2] or "", word)
