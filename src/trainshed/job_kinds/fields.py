"""Checks a request against a table that says how each of its fields is treated."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from trainshed.core.errors import BadRequest


class Treatment(StrEnum):
    """Says what trainshed does with a field: acts on it, only repeats it, or refuses it."""

    HONOURED = "honoured"
    ECHOED = "echoed"
    REFUSED = "refused"


class Field(NamedTuple):
    """Holds one entry of a table. It covers all the fields that lie under its path."""

    treatment: Treatment
    note: str = ""  # for an echoed field, what the job's log says; for a refused one, the error


def honoured(note: str = "") -> Field:
    return Field(Treatment.HONOURED, note)


def echoed(note: str) -> Field:
    return Field(Treatment.ECHOED, note)


def refused(note: str) -> Field:
    return Field(Treatment.REFUSED, note)


_UNKNOWN = refused("it is newer than this version of trainshed")


def table_of(honoured: str, echoed: dict[str, str], refused: dict[str, str]) -> dict[str, Field]:
    """Builds a table from groups of paths, each written with spaces between its paths.

    `honoured` is one group. `echoed` and `refused` map each of their groups to its note.
    """
    groups = {honoured: Field(Treatment.HONOURED)}
    groups |= {paths: Field(Treatment.ECHOED, note) for paths, note in echoed.items()}
    groups |= {paths: Field(Treatment.REFUSED, note) for paths, note in refused.items()}
    return {path: field for paths, field in groups.items() for path in paths.split()}


def review(request: dict[str, Any], table: dict[str, Field]) -> list[str]:
    """Returns notices, for the job's log, that name the echoed fields which the request sets.

    Raises BadRequest if it sets a field that is refused, or that the table doesn't cover.
    """
    ignored: dict[str, list[str]] = {}
    parents = {path.rsplit(".", depth)[0] for path in table for depth in range(1, 5)} - table.keys()
    for path in dict.fromkeys(_given(request, "", parents)):
        treatment, note = table.get(path, _UNKNOWN)
        if treatment is Treatment.REFUSED:
            raise BadRequest(f"{path} is not supported: {note}.")
        if treatment is Treatment.ECHOED:
            ignored.setdefault(note, []).append(path)
    return [f"No effect here: {', '.join(paths)} ({note})." for note, paths in ignored.items()]


def _given(value: Any, path: str, parents: set[str]) -> Iterator[str]:
    """Yields the path of each field that is set, going only as deep as the table does."""
    if path and path not in parents:
        if _asks_for_something(value):
            yield path
    elif isinstance(value, list):
        for item in value:
            yield from _given(item, path, parents)
    else:
        for name, member in value.items():
            yield from _given(member, f"{path}.{name}".removeprefix("."), parents)


def _asks_for_something(value: Any) -> bool:
    if isinstance(value, dict):
        return not value.get("DisableProfiler") and any(map(_asks_for_something, value.values()))
    return bool(value)
