"""Where the trace is among branches that may not be taken, and variables that depend on them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from trainshed.preflight.tracing.values import (
    MAX_ITEMS,
    MAX_TEXT,
    Items,
    Mutable,
    Table,
    Unknown,
    Value,
    merge,
)

UNSET = object()


@dataclass(eq=False)
class Region:
    """Code that may not run, or not to its end."""

    condition: ast.expr | None = None
    catches: frozenset[str] = frozenset()
    repeats: bool = False
    fallback: bool = False  # it runs only after something else has failed
    entered: int = 0
    active: bool = True


class Course:
    def __init__(self) -> None:
        self.regions: list[Region] = []
        self.clock = 0

    def enter(self, region: Region) -> None:
        self.clock += 1
        region.entered = self.clock
        self.regions.append(region)

    def leave_to(self, depth: int) -> None:
        while len(self.regions) > depth:
            self.regions.pop().active = False

    def doubt_since(self, born: int) -> Region | None:
        """What makes a change unsure, to an object of this age."""
        return self.regions[-1] if self.regions and self.regions[-1].entered > born else None

    def adopt(self, value: Value, complete: bool = True) -> Value:
        """Makes a result of Python's own into a value of the trace's."""
        if isinstance(value, str | bytes) and len(value) > MAX_TEXT:
            return Unknown()
        if isinstance(value, list | tuple | dict) and len(value) > MAX_ITEMS:
            return Unknown()
        if type(value) is int and value.bit_length() > 64:
            return Unknown()
        if type(value) not in (list, dict):
            return value
        adopted: Mutable = (
            Items(map(self.adopt, value))
            if isinstance(value, list)
            else Table({key: self.adopt(item) for key, item in value.items()})
        )
        adopted.born, adopted.open = self.clock, not complete
        return adopted


@dataclass
class _Binding:
    value: Value
    region: Region | None
    before: "_Binding | None"


class Names:
    """What a region assigns holds inside it. After it, the name may also be as it was before."""

    def __init__(self, course: Course) -> None:
        self._course = course
        self._born = course.clock
        self._bindings: dict[str, _Binding] = {}
        self.open = False  # names may have been set in ways that weren't followed

    def __contains__(self, name: str) -> bool:
        return name in self._bindings

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._bindings))

    def __getitem__(self, name: str) -> Value:
        binding = self._bindings[name]
        while binding.region and not binding.region.active and (before := binding.before):
            binding = _Binding(merge(binding.value, before.value), before.region, before.before)
        self._bindings[name] = binding
        return binding.value

    def set(self, name: str, value: Value, otherwise: Value = UNSET) -> None:
        """`otherwise` is what the name gives while it isn't set."""
        region, before = self._course.doubt_since(self._born), self._bindings.get(name)
        if before is None and otherwise is not UNSET:
            before = _Binding(otherwise, None, None)
        elif before and before.region is region:
            before = before.before
        self._bindings[name] = _Binding(value, region, before if region else None)

    def forget_values(self) -> None:
        self.open = True
        for name in self._bindings:
            self._bindings[name] = _Binding(merge(self[name], Unknown()), None, None)
