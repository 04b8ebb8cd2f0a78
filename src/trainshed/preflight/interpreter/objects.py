"""Defines the abstract values for the program's own modules, functions, classes and instances."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from trainshed.preflight.interpreter.branches import Bindings
from trainshed.preflight.interpreter.values import Unknown, Value


@dataclass(eq=False)
class Module:
    """Stands for one of the job's own modules or packages."""

    name: str
    path: str
    names: Bindings
    lines: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # a package's __path__
    loaded: bool = False


@dataclass(eq=False)
class Scope:
    """Holds the variables of a module, a class body, a call or a comprehension."""

    module: Module
    names: Bindings
    outer: "Scope | None" = None
    shared: dict[str, Bindings] = field(default_factory=dict)  # names declared global or nonlocal
    owner: "Class | None" = None  # the class whose body this is
    receiver: Value = None  # a method's first argument
    method_of: "Class | None" = None
    returned: list[Value] = field(default_factory=list)  # every value that it may have returned
    loop_exits: int = 0  # how many break and continue statements were met

    def bindings_with(self, name: str) -> Bindings | None:
        """Returns the nearest enclosing bindings that hold a name."""
        if name in self.shared:
            return self.shared[name] if name in self.shared[name] else None
        if name in self.names:
            return self.names
        return self.outer.bindings_with(name) if self.outer else None


@dataclass(eq=False)
class Function:
    """Stands for one of the program's functions or lambdas."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Value]
    owner: "Class | None" = None
    kind: str = ""  # "staticmethod", "classmethod" or "property"
    wrapped: bool = False  # a library's decorator may call it with anything, or not at all


@dataclass(eq=False)
class Class:
    """Stands for one of the program's classes."""

    names: Bindings
    bases: list[Value]
    fields: list[str] = field(default_factory=list)  # annotated names, as a dataclass has

    def with_ancestors(self) -> Iterator["Class"]:
        """Yields this class, then the program's classes that it derives from, nearest first."""
        waiting, seen = [self], set()
        for each in waiting:
            if each not in seen:
                seen.add(each)
                waiting += [base for base in each.bases if isinstance(base, Class)]
                yield each

    def bindings_with(self, name: str) -> Bindings | None:
        """Returns the bindings of the nearest class that defines a name."""
        return next((each.names for each in self.with_ancestors() if name in each.names), None)

    @property
    def library_base(self) -> str | None:
        """Returns the name of a library's class that this one derives from, if any."""
        bases = (base for each in self.with_ancestors() for base in each.bases)
        names = (base.name for base in bases if isinstance(base, Unknown))
        return next((name for name in names if name not in ("object", "abc.ABC")), None)


@dataclass(eq=False)
class Instance:
    """Stands for an instance of one of the program's classes, or for parsed arguments."""

    cls: Class | None  # None: argparse's Namespace
    names: Bindings
    super_of: "Instance | None" = None  # set on the result of super(): the real instance


@dataclass(eq=False)
class Method:
    """Stands for a bound method. Without `function`, it is a method of a modelled type."""

    receiver: Value
    name: str
    function: Function | None = None


@dataclass(eq=False)
class Arguments:
    """Holds the arguments of a call."""

    positional: list[Value] = field(default_factory=list)
    named: dict[str, Value] = field(default_factory=dict)
    complete: bool = True  # False after *args or **kwargs of unknown content

    def get(self, position: int | None, *names: str) -> Value:
        """Returns an argument by position or name, or None if it certainly isn't given."""
        if position is not None and position < len(self.positional):
            return self.positional[position]
        given = (self.named[name] for name in names if name in self.named)
        return next(given, None if self.complete else Unknown())

    @property
    def values(self) -> list[Value]:
        return [*self.positional, *self.named.values()]
