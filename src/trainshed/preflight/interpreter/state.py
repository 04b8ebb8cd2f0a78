"""The state of a trace: what all of a job's processes share, and what each has for itself."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from trainshed.model.runtime import Contents
from trainshed.preflight.interpreter.branches import Bindings, Branch, BranchStack
from trainshed.preflight.interpreter.facts import Facts, Install, ProgramPoint
from trainshed.preflight.interpreter.models.disk import Disk, absolute
from trainshed.preflight.interpreter.models.environ import Environment
from trainshed.preflight.interpreter.objects import Arguments, Module, Scope
from trainshed.preflight.interpreter.values import Value, to_text

MAX_STEPS = 100_000


class StepLimitExceeded(Exception):
    pass


class Jump(Exception):
    """The traced code leaves its block."""


class Returned(Jump):
    pass


class Broke(Jump):
    pass


class Continued(Jump):
    pass


class Raised(Jump):
    pass


class Exited(Jump):
    """With success, as far as we know."""


@dataclass
class AnalysisState:
    disk: Disk
    installed: Contents | None
    code_root: str
    has_gpu: bool | None
    run_python: Callable[["AnalysisState", "ProcessStart", "Program"], Module | None]
    facts: Facts = field(default_factory=Facts)
    branches: BranchStack = field(default_factory=BranchStack)
    steps: int = 0
    depth: int = 0  # of processes
    ran_unknown_code: bool = (
        False  # code has run that we couldn't follow, so nothing is sure any more
    )

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise StepLimitExceeded

    def point(self, path: str, line: int | None, code: str, sure: bool = True) -> ProgramPoint:
        branches = tuple(self.branches.entered)
        file = path.removeprefix(f"{self.code_root}/")
        return ProgramPoint(
            file,
            line,
            code.strip()[:200],
            sure and not (branches or self.ran_unknown_code),
            branches,
        )

    def assume_any_change(self, point: ProgramPoint) -> None:
        self.disk.mark_written("")
        self.facts.installs.append(Install(point, complete=False, from_index=False))


@dataclass
class ProcessStart:
    """What a process inherits."""

    point: ProgramPoint
    cwd: str
    environment: Environment


@dataclass(frozen=True)
class Program:
    target: str  # a file, or the name of a module
    arguments: Sequence[Value]
    is_module: bool = False
    name: str = "__main__"
    then_call: str = ""  # a function of its, once it has loaded


class Process(ABC):
    def __init__(self, state: AnalysisState, start: ProcessStart, argv: list[Value]) -> None:
        self.state = state
        self.branches = state.branches
        self.facts = state.facts
        self.cwd = start.cwd
        self.environment = start.environment
        self.argv = self.branches.new_value(argv)
        self.search_path: list[str] = []
        self.path_changed = False  # in a way that wasn't followed
        self.may_have_exited = not start.point.sure
        self.modules: dict[str, Module] = {}
        names = Bindings(self.branches)
        self.scope = Scope(Module("", "", names), names)
        self.line = 0

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def run_block(self, statements: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def escape(self, value: Value) -> None:
        """A library has got hold of it, and may call or change it."""

    def point(self) -> ProgramPoint:
        module = self.scope.module
        code = module.lines[self.line - 1] if 0 < self.line <= len(module.lines) else ""
        return self.state.point(module.path, self.line, code, not self.may_have_exited)

    def path(self, value: Value) -> str:
        return absolute(to_text(value), self.cwd)

    @contextmanager
    def maybe_run(self, branch: Branch | None = None) -> Iterator[None]:
        """For code that may not run. If it may jump away, what follows it is unsure too."""
        branch, scope, depth = branch or Branch(), self.scope, len(self.branches.entered)
        jumps = len(scope.returned), scope.loop_exits
        self.branches.enter(branch)
        try:
            yield
        except Exited:
            self.may_have_exited = True
        except Jump:
            pass
        self.branches.leave_to(depth)
        if jumps != (len(scope.returned), scope.loop_exits):
            self.branches.enter(Branch(branch.condition))

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, line, depth = self.scope, self.line, len(self.branches.entered)
        self.scope = scope
        try:
            yield
        finally:
            self.scope, self.line = outer, line
            self.branches.leave_to(depth)
