"""What a trace records. The checks decide what it means."""

import ast
import re
from dataclasses import dataclass, field

from trainshed.preflight.tracing.course import Region
from trainshed.preflight.tracing.objects import Arguments
from trainshed.preflight.tracing.values import Items, Unknown, Value

ANY_ERROR = frozenset({"Exception", "BaseException"})


@dataclass(frozen=True)
class Site:
    """A place in the source, and how surely the job gets there."""

    file: str
    line: int | None
    code: str
    sure: bool  # it is reached, and a failure there fails the job
    regions: tuple[Region, ...] = ()

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def repeats(self) -> bool:
        return any(region.repeats for region in self.regions)

    def prepared_for(self, errors: tuple[str, ...], topic: str) -> bool:
        """Whether the code around it catches these errors, or asks about this topic first."""
        return any(
            region.fallback
            or not region.catches.isdisjoint((*errors, *ANY_ERROR))
            or (region.condition and re.search(topic, ast.unparse(region.condition), re.I))
            for region in self.regions
        )


@dataclass(frozen=True)
class Install:
    """A run of pip, or of something that may install anything."""

    site: Site
    requirements: tuple[str, ...] = ()
    complete: bool = True  # False: it may install more than that
    from_index: bool = True
    upgrades: bool = False


@dataclass(frozen=True)
class Import:
    """Of a module that isn't among the job's own files."""

    site: Site
    module: str
    names: tuple[str, ...]
    installs: tuple[Install, ...]  # that came before it
    path_changed: bool  # it may be found in a place that we can't see
    in_own_package: bool = False


@dataclass(eq=False)
class Call:
    """Of a library's function or method."""

    site: Site
    name: str
    arguments: Arguments
    installs: tuple[Install, ...]
    path: str | None = None  # its first argument as an absolute path, with holes
    path_exists: bool | None = None
    unset: frozenset[str] = frozenset()  # which of a launcher's variables certainly weren't set
    reads_from: "Call | None" = None  # what opened the file that it is given
    changed: set[str] = field(default_factory=set)  # attributes later set on its result
    read_whole: bool = False  # the file that it opens
    kept: bool = False  # results of many such calls are held at once

    @property
    def function(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def package(self) -> str:
        return self.name.partition(".")[0]


def keep(value: Value) -> None:
    """Notes that it is being collected."""
    for each in value if isinstance(value, Items) else [value]:
        if isinstance(each, Unknown) and isinstance(each.origin, Call):
            each.origin.kept = True


def keep_lines(value: Value) -> None:
    """Notes that all of it is being collected, if it is an open file or reads one."""
    call = value.origin if isinstance(value, Unknown) else None
    if isinstance(call, Call) and call.function in ("open", "reader", "DictReader"):
        (call.reads_from or call).read_whole = True


@dataclass(frozen=True)
class MissingVariable:
    site: Site
    name: str


@dataclass(frozen=True)
class MissingName:
    """Imported from a module of the job's own that doesn't define it."""

    site: Site
    module: str
    name: str


@dataclass(frozen=True)
class Parse:
    """What argparse makes of the program's arguments."""

    site: Site
    error: str | None = None
    declared: dict[str, Site] = field(default_factory=dict)  # by option
    ignored: tuple[str, ...] = ()
    misread: tuple[tuple[str, str, str], ...] = ()  # option, value, and how it is declared


@dataclass(frozen=True)
class BadSyntax:
    site: Site
    message: str


@dataclass(frozen=True)
class Command:
    site: Site
    words: tuple[str, ...]


@dataclass(frozen=True)
class Script:
    """A file that is run as a program."""

    site: Site  # of whatever starts it
    path: str
    exists: bool
    through_shebang: bool = False


@dataclass(frozen=True)
class XlaSpawn:
    site: Site
    script: str
    has_mp_fn: bool
    devices_set: bool


@dataclass
class Trace:
    imports: list[Import] = field(default_factory=list)
    installs: list[Install] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    missing_variables: list[MissingVariable] = field(default_factory=list)
    missing_names: list[MissingName] = field(default_factory=list)
    parses: list[Parse] = field(default_factory=list)
    bad_syntax: list[BadSyntax] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    scripts: list[Script] = field(default_factory=list)
    xla_spawns: list[XlaSpawn] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # every file that was read, by path
    trees: dict[str, ast.Module] = field(default_factory=dict)
    patched: set[str] = field(default_factory=set)  # names that it replaces in libraries
    skipped: list[str] = field(default_factory=list)
