"""Reads IAM policies, and decides requests by them."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import translate
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec import Struct

from trainshed.core.errors import UserError

PREFIX = "s3:prefix"
ENCRYPTION = "s3:x-amz-server-side-encryption"
ENCRYPTION_KEY = "s3:x-amz-server-side-encryption-aws-kms-key-id"
VIA_SERVICE = "kms:ViaService"
_KEYS = {key.lower() for key in (PREFIX, ENCRYPTION, ENCRYPTION_KEY, VIA_SERVICE)}
_OPERATOR = re.compile(r"(?:String|Arn)(Not)?(Equals|Like)(IfExists)?|Null")

Context = Mapping[str, str]
Texts = str | list[str]


class MalformedPolicy(UserError):
    """Raised for a policy that is invalid, or that trainshed can't evaluate."""


class Decision(StrEnum):
    ALLOWED = "allowed"
    EXPLICIT_DENY = "explicitDeny"
    IMPLICIT_DENY = "implicitDeny"


class _Written(Struct, rename="pascal", forbid_unknown_fields=True):
    """Holds a statement as it is written in a policy document."""

    effect: Literal["Allow", "Deny"]
    sid: str = ""
    action: Texts | None = None
    not_action: Texts | None = None
    resource: Texts | None = None
    not_resource: Texts | None = None
    condition: dict[str, dict[str, Texts | bool]] = {}


class _Document(Struct, rename="pascal", forbid_unknown_fields=True):
    statement: _Written | list[_Written]
    version: Literal["2012-10-17", "2008-10-17"] = "2008-10-17"
    id: str = ""


@dataclass(frozen=True)
class _Test:
    """Matches text against a pattern, or against its negation."""

    pattern: re.Pattern[str]
    negated: bool = False

    def passes(self, text: str) -> bool:
        return bool(self.pattern.match(text)) != self.negated


@dataclass(frozen=True)
class _Condition:
    key: str
    test: _Test
    if_absent: bool


@dataclass(frozen=True)
class Statement:
    """Holds one statement of a policy, compiled for matching."""

    policy: str
    allows: bool
    actions: _Test
    resources: _Test
    conditions: tuple[_Condition, ...]

    def applies(self, action: str, resource: str, context: Context) -> bool:
        """Returns whether the statement's actions, resources and conditions all match a request."""
        return (
            self.actions.passes(action.lower())
            and self.resources.passes(resource)
            and all(
                each.test.passes(context[each.key]) if each.key in context else each.if_absent
                for each in self.conditions
            )
        )


@lru_cache(maxsize=256)
def read_policy(name: str, document: str) -> tuple[Statement, ...]:
    """Parses a policy document into statements.

    It refuses whatever it couldn't evaluate, since to ignore that might allow too much.
    """
    try:
        written = msgspec.convert(json.loads(document.lstrip("\ufeff")), _Document).statement
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise MalformedPolicy(f"The policy can't be read: {error}") from None
    if "${" in document:
        raise MalformedPolicy("trainshed can't evaluate policy variables, such as ${aws:username}.")
    statements = written if isinstance(written, list) else [written]
    return tuple(_statement(name, each) for each in statements)


def decide(
    statements: Iterable[Statement], action: str, resource: str, context: Context
) -> tuple[Decision, Statement | None]:
    """Returns the decision for a request, and the statement that made it. A Deny always wins."""
    context = {key.lower(): value for key, value in context.items()}
    applying = [each for each in statements if each.applies(action, resource, context)]
    if denial := next((each for each in applying if not each.allows), None):
        return Decision.EXPLICIT_DENY, denial
    return (Decision.ALLOWED, applying[0]) if applying else (Decision.IMPLICIT_DENY, None)


def _statement(policy: str, written: _Written) -> Statement:
    actions = _one_of(written.action, written.not_action, "Action")
    resources = _one_of(written.resource, written.not_resource, "Resource")
    for action in actions:
        if not re.fullmatch(r"\*|[\w-]+:[\w*?-]+", action):
            raise MalformedPolicy(f"The action {action!r} isn't of the form service:Operation.")
    for resource in resources:
        if resource != "*" and not resource.startswith("arn:"):
            raise MalformedPolicy(f'The resource {resource!r} must be an ARN or "*".')
    return Statement(
        policy,
        written.effect == "Allow",
        _Test(_wildcards(map(str.lower, actions)), negated=written.action is None),
        _Test(_wildcards(resources), negated=written.resource is None),
        tuple(
            _condition(operator, key, values)
            for operator, keys in written.condition.items()
            for key, values in keys.items()
        ),
    )


def _one_of(plain: Texts | None, negated: Texts | None, name: str) -> list[str]:
    """Returns the values of a field or of its `Not` form, exactly one of which must be given."""
    texts = plain or negated
    if not texts or (plain is None) == (negated is None):
        raise MalformedPolicy(f"A statement needs one of {name} and Not{name}.")
    return [texts] if isinstance(texts, str) else texts


def _condition(operator: str, key: str, given: Texts | bool) -> _Condition:
    form = _OPERATOR.fullmatch(operator)
    if form is None or key.lower() not in _KEYS:
        raise MalformedPolicy(
            f"trainshed can't evaluate the condition {operator} on {key}. It knows Null and the "
            f"String and Arn operators, on {', '.join(sorted(_KEYS))}."
        )
    values = given if isinstance(given, list) else [str(given)]
    if operator == "Null":
        absent = [value.lower() for value in values] == ["true"]
        return _Condition(key.lower(), _Test(re.compile(""), negated=absent), absent)
    exact = re.compile("|".join(rf"{re.escape(value)}\Z" for value in values) or "(?!)")
    like = form[2] == "Like" or operator.startswith("Arn")
    test = _Test(_wildcards(values) if like else exact, negated=bool(form[1]))
    return _Condition(key.lower(), test, if_absent=bool(form[1] or form[3]))


def _wildcards(patterns: Iterable[str]) -> re.Pattern[str]:
    """Compiles patterns in which only * and ? are special.

    fnmatch's translation of them matches in linear time.
    """
    return re.compile("|".join(translate(each.replace("[", "[[]")) for each in patterns) or "(?!)")
