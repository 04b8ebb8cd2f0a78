"""Tracks the branches that may not be taken, and the variables whose values depend on them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from trainshed.preflight.interpreter.values import (
    MAX_ITEMS,
    MAX_TEXT,
    DictValue,
    ListValue,
    Mutable,
    Unknown,
    Value,
    merge,
)

UNSET = object()


@dataclass(eq=False)
class Branch:
    """Stands for code that may not run, or may not run to its end."""

    condition: ast.expr | None = None
    catches: frozenset[str] = frozenset()  # the exceptions that are caught around it
    repeats: bool = False  # it is the body of a loop over unknown data
    fallback: bool = False  # it runs only after something else has failed
    entered_at: int = 0  # by BranchStack.clock
    active: bool = True  # False once the interpreter has left it


class BranchStack:
    """Holds the branches that the interpreter is inside, outermost first.

    Its clock ticks whenever a branch is entered. Mutable values note the clock when they are
    created, which shows later whether a change to them is conditional.
    """

    def __init__(self) -> None:
        self.entered: list[Branch] = []
        self.clock = 0

    def enter(self, branch: Branch) -> None:
        self.clock += 1
        branch.entered_at = self.clock
        self.entered.append(branch)

    def leave_to(self, depth: int) -> None:
        """Leaves the innermost branches until `depth` of them remain."""
        while len(self.entered) > depth:
            self.entered.pop().active = False

    def entered_since(self, created_at: int) -> Branch | None:
        """Returns the innermost branch, if it was entered after an object was created.

        A change that is made to the object inside that branch may or may not happen.
        """
        return (
            self.entered[-1] if self.entered and self.entered[-1].entered_at > created_at else None
        )

    def new_value(self, value: Value, complete: bool = True) -> Value:
        """Converts a real Python value to an abstract one. A very large one becomes Unknown."""
        if isinstance(value, str | bytes) and len(value) > MAX_TEXT:
            return Unknown()
        if isinstance(value, list | tuple | dict) and len(value) > MAX_ITEMS:
            return Unknown()
        if type(value) is int and value.bit_length() > 64:
            return Unknown()
        if type(value) not in (list, dict):
            return value
        adopted: Mutable = (
            ListValue(map(self.new_value, value))
            if isinstance(value, list)
            else DictValue({key: self.new_value(item) for key, item in value.items()})
        )
        adopted.created_at, adopted.incomplete = self.clock, not complete
        return adopted


@dataclass
class _Binding:
    """Holds a variable's value, the branch that assigned it, and the binding before that."""

    value: Value
    branch: Branch | None
    before: "_Binding | None"


class Bindings:
    """Maps the names of a scope or an object to their values.

    A value that a branch assigns holds inside that branch. Afterwards the name has either that
    value or the earlier one, so the two are merged.
    """

    def __init__(self, branches: BranchStack) -> None:
        self._branches = branches
        self._born = branches.clock
        self._bindings: dict[str, _Binding] = {}
        self.incomplete = False  # names may have been set in ways that weren't followed

    def __contains__(self, name: str) -> bool:
        return name in self._bindings

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._bindings))

    def __getitem__(self, name: str) -> Value:
        binding = self._bindings[name]
        while binding.branch and not binding.branch.active and (before := binding.before):
            binding = _Binding(merge(binding.value, before.value), before.branch, before.before)
        self._bindings[name] = binding
        return binding.value

    def set(self, name: str, value: Value, otherwise: Value = UNSET) -> None:
        """Binds a name. `otherwise` is the value that the name gives while it isn't bound."""
        branch, before = self._branches.entered_since(self._born), self._bindings.get(name)
        if before is None and otherwise is not UNSET:
            before = _Binding(otherwise, None, None)
        elif before and before.branch is branch:
            before = before.before
        self._bindings[name] = _Binding(value, branch, before if branch else None)

    def forget_values(self) -> None:
        """Assumes that any name may have been set to anything."""
        self.incomplete = True
        for name in self._bindings:
            self._bindings[name] = _Binding(merge(self[name], Unknown()), None, None)
