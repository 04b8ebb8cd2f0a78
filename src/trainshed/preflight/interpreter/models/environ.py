"""A traced process's environment variables."""

from collections.abc import Mapping

from trainshed.preflight.interpreter.branches import Bindings, BranchStack
from trainshed.preflight.interpreter.values import (
    UNKNOWN_PART,
    Unknown,
    UnsetVariable,
    Value,
    to_text,
)

RANK_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")


class Environment:
    def __init__(
        self, branches: BranchStack, given: Mapping[str, Value], known_prefixes: tuple[str, ...]
    ) -> None:
        """An image may set anything, except names that start with one of `closed`."""
        self._branches = branches
        self._known_prefixes = known_prefixes
        self._names = Bindings(branches)
        for name, value in given.items():
            self._names.set(name, value)

    def get(self, name: Value, default: Value = None) -> Value:
        if not isinstance(name, str):
            return Unknown()
        unset = name.startswith(self._known_prefixes) and not self._names.incomplete
        value = (
            self._names[name]
            if name in self._names
            else UnsetVariable(name)
            if unset
            else Unknown()
        )
        return default if isinstance(value, UnsetVariable) and default is not None else value

    def set(self, name: Value, value: Value) -> None:
        if isinstance(name, str):
            self._names.set(name, value, otherwise=self.get(name))
        else:
            self.forget_values(to_text(name).partition(UNKNOWN_PART)[0])

    def forget_values(self, start: str = "") -> None:
        if not start:
            self._names.forget_values()
        self._known_prefixes = tuple(
            c for c in self._known_prefixes if not c.startswith(start[: len(c)])
        )

    def mentions(self, name: str) -> bool:
        return name in self._names

    def copy(self) -> "Environment":
        known_prefixes = () if self._names.incomplete else self._known_prefixes
        return Environment(
            self._branches, {name: self._names[name] for name in self._names}, known_prefixes
        )
