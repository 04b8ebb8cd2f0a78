"""Turns a SearchExpression into a test of a record."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from trainshed.api.sagemaker.search.properties import find_property
from trainshed.aws_protocol.scalars import read_timestamp
from trainshed.aws_protocol.service_models import ServiceModel, ShapeMember
from trainshed.core.errors import BadRequest

Test = Callable[[Any], bool]
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    "GreaterThan": operator.gt,
    "GreaterThanOrEqualTo": operator.ge,
    "LessThan": operator.lt,
    "LessThanOrEqualTo": operator.le,
}
_IN_ANY_CASE = "ExperimentEntityName"


def read_expression(model: ServiceModel, record: ShapeMember, expression: dict[str, Any]) -> Test:
    """Returns the test that an expression describes. Raises BadRequest if it is invalid."""
    tests = [
        *(_filter(model, record, each) for each in expression.get("Filters", [])),
        *(_nested(model, record, each) for each in expression.get("NestedFilters", [])),
        *(read_expression(model, record, each) for each in expression.get("SubExpressions", [])),
    ]
    combine = any if tests and expression.get("Operator") == "Or" else all
    return lambda found: combine(test(found) for test in tests)


def as_number(value: Any) -> float | None:
    """Returns a time, a number or numeric text such as a hyperparameter as a number, or None."""
    if isinstance(value, datetime):
        return value.timestamp()
    with suppress(ValueError):
        if not isinstance(value, bool) and not math.isnan(number := float(value)):
            return number
    return None


def _nested(model: ServiceModel, record: ShapeMember, nested: dict[str, Any]) -> Test:
    """Returns a test that passes if one item of a list passes all the nested filters."""
    name = nested["NestedPropertyName"]
    items, prefix = find_property(model, record, name), f"{name}.".lower()
    tests = []
    for each in nested["Filters"]:
        if not each["Name"].lower().startswith(prefix):
            raise BadRequest(f'NestedFilters: "{each["Name"]}" is not a property of "{name}".')
        tests.append(_filter(model, items.member, each | {"Name": each["Name"][len(prefix) :]}))
    return lambda found: any(all(test(item) for test in tests) for item in items.items(found))


def _filter(model: ServiceModel, record: ShapeMember, given: dict[str, str]) -> Test:
    name = given["Name"].removeprefix(f"{record.shape}.")
    found, how = find_property(model, record, name), given.get("Operator", "Equals")
    if how in ("Exists", "NotExists"):
        return lambda each: bool(found.values(each)) == (how == "Exists")
    if "Value" not in given:
        raise BadRequest(f'The filter on "{name}" needs a Value for {how}.')
    try:
        test = _comparison(how, given["Value"], model.shape(found.member).type, found.member.shape)
    except ValueError as error:
        raise BadRequest(f'The filter on "{name}" needs {error}, not "{given["Value"]}".') from None
    return lambda each: any(map(test, found.values(each))) != (how == "NotEquals")


def _comparison(how: str, wanted: str, kind: str, shape: str) -> Test:
    """Returns the test of one value that a filter's operator describes.

    Raises ValueError with what the filter's value should have been.
    """
    number = as_number(wanted)
    if kind == "timestamp":
        try:
            number = read_timestamp(wanted).timestamp()
        except ValueError:
            raise ValueError("a time such as 2025-01-31T12:00:00") from None
    if how in _ORDERS:
        if (bound := number) is None:
            raise ValueError("a number")
        return lambda value: (own := as_number(value)) is not None and _ORDERS[how](own, bound)
    fold = str.lower if shape == _IN_ANY_CASE or kind == "boolean" else str
    if how == "Contains":
        return lambda value: fold(wanted) in fold(str(value))
    if how == "In":
        choices = {fold(choice.strip()) for choice in wanted.split(",")}
        return lambda value: fold(str(value)) in choices
    # A name such as 1e3 is only ever text.
    numeric = number is not None and (kind != "string" or shape == "HyperParameterValue")
    return lambda value: (
        fold(str(value)) == fold(wanted) or (numeric and as_number(value) == number)
    )
