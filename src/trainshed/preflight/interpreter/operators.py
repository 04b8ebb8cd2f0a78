"""Applies Python's operators to values that may be partly unknown."""

import ast
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from posixpath import join
from string import Formatter
from typing import Any

from trainshed.preflight.interpreter.branches import BranchStack
from trainshed.preflight.interpreter.models.environ import Environment
from trainshed.preflight.interpreter.objects import Arguments
from trainshed.preflight.interpreter.values import (
    CONSTANTS,
    UNKNOWN_PART,
    ListValue,
    PathValue,
    Unknown,
    UnsetVariable,
    Value,
    as_operand,
    from_text,
    is_constant,
    is_text,
    to_text,
)

_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PERCENT_FIELD = re.compile(r"%(\(\w*\))?[-+ #\d.*]*[a-zA-Z%]")


def binary(branches: BranchStack, op: ast.operator, left: Value, right: Value) -> Value:
    """Returns the result of an arithmetic, string, list or path operator."""
    if isinstance(op, ast.Add) and (isinstance(left, ListValue) or isinstance(right, ListValue)):
        sides = [side if isinstance(side, ListValue) else [Unknown()] for side in (left, right)]
        complete = all(isinstance(side, ListValue) and not side.incomplete for side in sides)
        return branches.new_value([*sides[0], *sides[1]], complete)
    left, right = as_operand(left), as_operand(right)
    if isinstance(left, int | float) and isinstance(right, int | float):
        with suppress(KeyError, ArithmeticError):
            return branches.new_value(_ARITHMETIC[type(op)](left, right))
    elif isinstance(op, ast.Add) and (is_text(left) or is_text(right)):
        return from_text(to_text(left) + to_text(right))
    elif isinstance(op, ast.Div) and (is_text(left) or is_text(right)):
        return as_path(join(to_text(left), to_text(right)))
    elif isinstance(op, ast.Mod) and isinstance(left, str):
        return _percent(left, list(right) if isinstance(right, tuple) else [right])
    return Unknown()


def as_path(text: str) -> Value:
    """Converts text to a path value, or to an Unknown if parts of it aren't known."""
    value = from_text(text)
    return PathValue(value.rstrip("/") or value) if isinstance(value, str) else value


def compare(op: ast.cmpop, left: Value, right: Value) -> bool | None:
    """Returns the result of a comparison, or None if it isn't known."""
    left, right = as_operand(left), as_operand(right)
    if isinstance(op, ast.In | ast.NotIn):
        found = _contains(right, left)
        return None if found is None else found == isinstance(op, ast.In)
    if isinstance(op, ast.Is | ast.IsNot):
        singleton = any(side is None or isinstance(side, bool) for side in (left, right))
        if not singleton or isinstance(left, Unknown) or isinstance(right, Unknown):
            return None
        return (left is right) == isinstance(op, ast.Is)
    if is_constant((left, right)) and isinstance(left, PathValue) == isinstance(right, PathValue):
        with suppress(TypeError):
            return bool(_COMPARISONS[type(op)](left, right))
    return None


def format_text(template: str, arguments: Arguments) -> Value:
    """Returns the result of `template.format(...)`."""
    text, position = "", 0
    with suppress(ValueError):
        for literal, name, spec, conversion in Formatter().parse(template):
            text += literal
            if name is None:
                continue
            index = int(name) if name.isdecimal() else None
            if not name:
                index = position
                position += 1
            value = arguments.get(index, name)
            text += UNKNOWN_PART if spec or conversion or value is None else to_text(value)
        return from_text(text)
    return Unknown()


def _percent(template: str, values: list[Value]) -> Value:
    """Returns the result of `template % values`."""

    def fill(field: re.Match[str]) -> str:
        if field[0] == "%%":
            return "%"
        value = values.pop(0) if values else Unknown()
        exact = field[0] == "%s" or (field[0] == "%d" and type(value) is int)
        return to_text(value) if exact else UNKNOWN_PART

    return from_text(_PERCENT_FIELD.sub(fill, template))


def _contains(collection: Value, wanted: Value) -> bool | None:
    """Returns the result of `wanted in collection`, or None if it isn't known."""
    if isinstance(collection, Environment):
        value = collection.get(wanted)
        if isinstance(value, UnsetVariable):
            return False
        return True if isinstance(value, str) else None
    if not isinstance(wanted, CONSTANTS):
        return None
    if isinstance(collection, dict) or (
        is_constant(collection) and isinstance(collection, list | tuple)
    ):
        return wanted in collection
    return wanted in collection if isinstance(collection, str) and isinstance(wanted, str) else None
