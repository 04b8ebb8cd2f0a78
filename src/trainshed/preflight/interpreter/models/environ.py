"""Models a process's environment variables."""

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
    """Stands for os.environ, or for a shell's variables."""

    def __init__(
        self, branches: BranchStack, given: Mapping[str, Value], known_prefixes: tuple[str, ...]
    ) -> None:
        """Starts with the `given` variables.

        The image may set any other variable, unless its name starts with one of `known_prefixes`.
        """
        self._branches = branches
        self._known_prefixes = known_prefixes
        self._names = Bindings(branches)
        for name, value in given.items():
            self._names.set(name, value)

    def get(self, name: Value, default: Value = None) -> Value:
        """Returns a variable's value. One that certainly isn't set gives the default, if any."""
        if not isinstance(name, str):
            return Unknown()
        if name in self._names:
            value = self._names[name]
        elif name.startswith(self._known_prefixes) and not self._names.incomplete:
            value = UnsetVariable(name)
        else:
            value = Unknown()
        return default if isinstance(value, UnsetVariable) and default is not None else value

    def set(self, name: Value, value: Value) -> None:
        if isinstance(name, str):
            self._names.set(name, value, otherwise=self.get(name))
        else:
            self.forget_values(to_text(name).partition(UNKNOWN_PART)[0])

    def forget_values(self, start: str = "") -> None:
        """Assumes that any variable whose name begins with `start` may have been set."""
        if not start:
            self._names.forget_values()
        self._known_prefixes = tuple(
            c for c in self._known_prefixes if not c.startswith(start[: len(c)])
        )

    def mentions(self, name: str) -> bool:
        """Returns whether the job's settings or its code have set a variable."""
        return name in self._names

    def copy(self) -> "Environment":
        known_prefixes = () if self._names.incomplete else self._known_prefixes
        return Environment(
            self._branches, {name: self._names[name] for name in self._names}, known_prefixes
        )
