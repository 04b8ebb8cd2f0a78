"""A traced process's environment variables."""

from collections.abc import Mapping

from trainshed.preflight.tracing.course import Course, Names
from trainshed.preflight.tracing.values import HOLE, Absent, Unknown, Value, text_of

RANK_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")


class Environment:
    def __init__(self, course: Course, given: Mapping[str, Value], closed: tuple[str, ...]) -> None:
        """An image may set anything, except names that start with one of `closed`."""
        self._course = course
        self._closed = closed
        self._names = Names(course)
        for name, value in given.items():
            self._names.set(name, value)

    def get(self, name: Value, default: Value = None) -> Value:
        if not isinstance(name, str):
            return Unknown()
        unset = name.startswith(self._closed) and not self._names.open
        value = self._names[name] if name in self._names else Absent(name) if unset else Unknown()
        return default if isinstance(value, Absent) and default is not None else value

    def set(self, name: Value, value: Value) -> None:
        if isinstance(name, str):
            self._names.set(name, value, otherwise=self.get(name))
        else:
            self.forget_values(text_of(name).partition(HOLE)[0])

    def forget_values(self, start: str = "") -> None:
        if not start:
            self._names.forget_values()
        self._closed = tuple(c for c in self._closed if not c.startswith(start[: len(c)]))

    def mentions(self, name: str) -> bool:
        return name in self._names

    def copy(self) -> "Environment":
        closed = () if self._names.open else self._closed
        return Environment(self._course, {name: self._names[name] for name in self._names}, closed)
