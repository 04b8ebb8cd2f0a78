"""The state of a trace: what all of a job's processes share, and what each has for itself."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from trainshed.model.runtime import Contents
from trainshed.preflight.tracing.course import Course, Names, Region
from trainshed.preflight.tracing.disk import Disk, absolute
from trainshed.preflight.tracing.environment import Environment
from trainshed.preflight.tracing.facts import Install, Site, Trace
from trainshed.preflight.tracing.objects import Arguments, Module, Scope
from trainshed.preflight.tracing.values import Value, text_of

MAX_STEPS = 100_000


class OutOfSteps(Exception):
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
class World:
    disk: Disk
    contents: Contents | None
    code_root: str
    has_gpu: bool | None
    run_python: Callable[["World", "Start", "Program"], Module | None]
    trace: Trace = field(default_factory=Trace)
    course: Course = field(default_factory=Course)
    steps: int = 0
    depth: int = 0  # of processes
    lost: bool = False  # code has run that we couldn't follow, so nothing is sure any more

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise OutOfSteps

    def site(self, path: str, line: int | None, code: str, sure: bool = True) -> Site:
        regions = tuple(self.course.regions)
        file = path.removeprefix(f"{self.code_root}/")
        return Site(file, line, code.strip()[:200], sure and not (regions or self.lost), regions)

    def anything_may_change(self, site: Site) -> None:
        self.disk.may_write("")
        self.trace.installs.append(Install(site, complete=False, from_index=False))


@dataclass
class Start:
    """What a process inherits."""

    site: Site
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
    def __init__(self, world: World, start: Start, argv: list[Value]) -> None:
        self.world = world
        self.course = world.course
        self.trace = world.trace
        self.cwd = start.cwd
        self.environment = start.environment
        self.argv = self.course.adopt(argv)
        self.search_path: list[str] = []
        self.path_changed = False  # in a way that wasn't followed
        self.may_have_exited = not start.site.sure
        self.modules: dict[str, Module] = {}
        names = Names(self.course)
        self.scope = Scope(Module("", "", names), names)
        self.line = 0

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def run_block(self, statements: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def hand_over(self, value: Value) -> None:
        """A library has got hold of it, and may call or change it."""

    def site(self) -> Site:
        module = self.scope.module
        code = module.lines[self.line - 1] if 0 < self.line <= len(module.lines) else ""
        return self.world.site(module.path, self.line, code, not self.may_have_exited)

    def path(self, value: Value) -> str:
        return absolute(text_of(value), self.cwd)

    @contextmanager
    def perhaps(self, region: Region | None = None) -> Iterator[None]:
        """For code that may not run. If it may jump away, what follows it is unsure too."""
        region, scope, depth = region or Region(), self.scope, len(self.course.regions)
        jumps = len(scope.returned), scope.loop_exits
        self.course.enter(region)
        try:
            yield
        except Exited:
            self.may_have_exited = True
        except Jump:
            pass
        self.course.leave_to(depth)
        if jumps != (len(scope.returned), scope.loop_exits):
            self.course.enter(Region(region.condition))

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, line, depth = self.scope, self.line, len(self.course.regions)
        self.scope = scope
        try:
            yield
        finally:
            self.scope, self.line = outer, line
            self.course.leave_to(depth)
