"""Resolves the names that Search filters and sorts by to paths through botocore's model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from trainshed.aws_protocol.service_models import ServiceModel, ShapeMember
from trainshed.core.errors import BadRequest

Step = Callable[[Any], Iterable[Any]]
_STATISTICS = {name.lower(): name for name in ("Min", "Max", "Avg", "StdDev", "Last", "Count")}


@dataclass(frozen=True)
class Property:
    """Reads the values that a property's name leads to in a record."""

    steps: list[Step]
    member: ShapeMember  # of what they lead to

    def items(self, record: Any) -> list[Any]:
        """Returns what the path leads to: several items through a list, none if it is missing."""
        found = [record]
        for step in self.steps:
            found = [inner for outer in found for inner in step(outer) if inner is not None]
        return found

    def values(self, record: Any) -> list[Any]:
        """Returns the numbers, times and strings in or under the items."""
        return list(_leaves(self.items(record)))


def find_property(model: ServiceModel, member: ShapeMember, name: str) -> Property:
    """Resolves a dotted name, or raises BadRequest.

    Members may be spelled in any letter case. Keys of maps, tags and metrics may hold dots.
    """
    steps: list[Step] = []
    rest = name
    while (shape := model.shape(member)).type == "list" or rest:
        head, _, tail = rest.partition(".")
        members = {known.lower(): known for known in shape.members}
        if shape.type == "list":
            steps.append(iter)
            member = shape.member
        elif shape.type == "map":
            key, _, last = rest.rpartition(".")
            if not (key and last in model.shape(shape.value).members):
                key, last = rest, ""
            steps.append(_member(key))
            member, rest = shape.value, last
        elif tail and (keyed := _keyed(head.lower(), tail, members)):
            return Property([*steps, *keyed], ShapeMember())
        elif head.lower() in members:
            steps.append(_member(members[head.lower()]))
            member, rest = shape.members[members[head.lower()]], tail
        else:
            raise BadRequest(f'Unknown property name "{name}": {member.shape} has no "{head}".')
    return Property(steps, member)


def _keyed(head: str, key: str, members: dict[str, str]) -> list[Step] | None:
    """Returns the steps to a tag or a metric, which are in lists that Search treats as maps."""
    if head == "tags" and head in members:
        return [_member("Tags"), _entries("Key", key), _member("Value")]
    if head == "metrics" and "finalmetricdatalist" in members:
        return [_member("FinalMetricDataList"), _entries("MetricName", key), _member("Value")]
    if head == "metrics" and head in members:
        metric, _, statistic = key.rpartition(".")
        if not (metric and statistic.lower() in _STATISTICS):
            metric, statistic = key, "last"
        wanted = _STATISTICS[statistic.lower()]
        return [_member("Metrics"), _entries("MetricName", metric), _member(wanted)]
    return None


def _member(name: str) -> Step:
    return lambda record: [resolved(record.get(name))]


def _entries(member: str, value: str) -> Step:
    return lambda entries: (entry for entry in entries if entry[member] == value)


def resolved(value: Any) -> Any:
    """Returns a record's value, which is held as a function if it is costly to find."""
    return value() if callable(value) else value


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    elif value is not None:
        yield value
