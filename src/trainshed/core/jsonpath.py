"""Implements the part of JSONPath that a transform job's filters have."""

import re
from typing import Any

from trainshed.core.errors import UserError

Step = slice | list[int] | list[str]

_STEP = re.compile(r"\.(\*|[^.\[\]]+)|\[([^\]]*)\]")
_NUMBER = r"\s*-?\d{1,9}\s*"
_NAME = r"""\s*(?:'[^']*'|"[^"]*")\s*"""


def parse_path(path: str) -> list[Step]:
    rest = path.strip().removeprefix("$")
    steps = [_step(match[1], match[2]) for match in _STEP.finditer(rest)]
    if not path.strip().startswith("$") or _STEP.sub("", rest) or None in steps:
        raise UserError(
            f"{path!r} isn't a filter that SageMaker takes. Those are like $, $[1:], $[0,-1], "
            "$.features and $['id','SageMakerOutput']."
        )
    return [step for step in steps if step is not None]


def select(steps: list[Step], record: Any) -> Any:
    """Returns the part of a record that the steps name, or raises LookupError or TypeError."""
    for step in steps:
        if isinstance(step, slice):
            record = record if step == slice(None) else record[step]
        elif len(step) == 1:
            record = record[step[0]]
        elif isinstance(record, dict):
            record = {name: record[name] for name in step}
        else:
            record = [record[index] for index in step]
    return record


def _step(name: str | None, inside: str | None) -> Step | None:
    if "*" in (name, inside):
        return slice(None)
    if name or inside is None:
        return [name or ""]
    if re.fullmatch(f"({_NUMBER})?:({_NUMBER})?", inside):
        return slice(*(int(end) if end else None for end in inside.split(":")))
    if re.fullmatch(f"{_NUMBER}(,{_NUMBER})*", inside):
        return [int(number) for number in inside.split(",")]
    if re.fullmatch(f"{_NAME}(,{_NAME})*", inside):
        return [quoted.strip()[1:-1] for quoted in re.findall(_NAME, inside)]
    return None
