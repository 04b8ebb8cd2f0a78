"""Finds and follows the job's own modules, and records imports of all others."""

import ast
from collections.abc import Iterator, Sequence
from posixpath import dirname

from trainshed.preflight.interpreter import attributes, syntax
from trainshed.preflight.interpreter.branches import Bindings
from trainshed.preflight.interpreter.facts import (
    BadSyntax,
    Import,
    MissingName,
    ProgramPoint,
    Script,
)
from trainshed.preflight.interpreter.models.disk import absolute
from trainshed.preflight.interpreter.objects import Module, Scope
from trainshed.preflight.interpreter.state import Process, Program, Raised
from trainshed.preflight.interpreter.values import UNKNOWN_PART, Unknown, Value, to_text
from trainshed.preflight.packages import seems_installed

# Python has these before it looks at any folder.
_PRELOADED = ("sys", "os", "builtins", "time", "io", "abc", "site", "__future__", "__main__")


def run_main(process: Process, point: ProgramPoint, program: Program) -> Module | None:
    path = absolute(program.target, process.cwd)
    process.search_path = [process.cwd if program.is_module else dirname(path)]
    for folder in to_text(process.environment.get("PYTHONPATH")).split(":"):
        if UNKNOWN_PART not in folder:
            process.search_path.append(absolute(folder, process.cwd))
        else:
            process.path_changed |= process.environment.mentions("PYTHONPATH")
    package = ""
    if program.is_module:
        package, _, name = program.target.rpartition(".")
        parent = import_module(process, package) if package else None
        folders = parent.folders if isinstance(parent, Module) else process.search_path
        found = _find(process, name, folders) if isinstance(parent, Module) or not package else None
        if found is None or found[1]:  # a library's, or a package's __main__
            process.state.assume_any_change(point)
            return None
        path = found[0]
    elif (exists := process.state.disk.exists(path)) is not None:
        process.facts.scripts.append(Script(point, path, exists))
    return _load(process, program.name, path, [], package)


def run_import(process: Process, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Value]]:
    """The names that the statement binds."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            module, top = import_module(process, alias.name), alias.name.partition(".")[0]
            root = process.modules.get(top) or Unknown(top)
            yield (alias.asname, module) if alias.asname else (top, root)
        return
    name = node.module or ""
    if node.level:
        package = to_text(process.scope.module.names["__package__"])
        if not package:
            _record(process, "." * node.level + name, ())
            yield from ((alias.asname or alias.name, Unknown()) for alias in node.names)
            return
        name = ".".join(filter(None, (package.rsplit(".", node.level - 1)[0], name)))
    module = import_module(process, name, tuple(alias.name for alias in node.names))
    for alias in node.names:
        if alias.name != "*":
            yield alias.asname or alias.name, _member(process, module, alias.name)
        elif isinstance(module, Module):
            process.scope.names.incomplete |= module.names.incomplete
            yield from ((n, module.names[n]) for n in module.names if not n.startswith("__"))
        else:
            process.scope.names.incomplete = True


def import_module(process: Process, dotted: str, names: tuple[str, ...] = ()) -> Value:
    module: Module | None = None
    for part in dotted.split("."):
        child = _child(process, module, part)
        if child is None:
            # A package of the job's own that lacks the module may have made it up as it loaded.
            if module is None or (module.folders and part not in module.names):
                _record(process, dotted, names, own=module is not None)
            return Unknown(dotted)
        module = child
    return module


def _member(process: Process, module: Value, name: str) -> Value:
    if isinstance(module, Module) and name not in module.names and module.folders:
        _child(process, module, name)
    whole = isinstance(module, Module) and module.loaded and not module.names.incomplete
    if whole and not (name in module.names or "__getattr__" in module.names or name[:2] == "__"):
        process.facts.missing_names.append(MissingName(process.point(), module.name, name))
    return attributes.attribute(process, module, name)


def _child(process: Process, parent: Module | None, name: str) -> Module | None:
    dotted = f"{parent.name}.{name}" if parent else name
    if dotted in process.modules or dotted in _PRELOADED:
        return process.modules.get(dotted)
    found = _find(process, name, parent.folders if parent else process.search_path)
    if found is None:
        return None
    path, folders = found
    if not path and not parent and _may_be_installed(process, name):
        return None  # a folder with no __init__.py yields to an installed package
    module = _load(process, dotted, path, folders, dotted if folders else dotted.rpartition(".")[0])
    if parent:
        parent.names.set(name, module)
    return module


def _may_be_installed(process: Process, name: str) -> bool:
    installed = process.state.installed
    in_image = installed is None or name.lower() in installed.modules
    return in_image or seems_installed(name, process.facts.installs)


def _find(process: Process, name: str, folders: Sequence[str]) -> tuple[str, list[str]] | None:
    """Its file, which a namespace package lacks, and a package's folders."""
    disk, portions = process.state.disk, []
    for path in (f"{folder}/{name}" for folder in folders):
        if disk.was_shipped(f"{path}/__init__.py"):
            return f"{path}/__init__.py", [path]
        if disk.was_shipped(f"{path}.py"):
            return f"{path}.py", []
        if disk.is_folder(path):
            portions.append(path)
    return ("", portions) if portions else None


def _load(process: Process, name: str, path: str, folders: list[str], package: str) -> Module:
    state = process.state
    module = process.modules[name] = Module(name, path, Bindings(process.branches), folders=folders)
    for special, value in (("__name__", name), ("__file__", path), ("__package__", package)):
        module.names.set(special, value)
    if not path:
        return module
    with process.inside(Scope(module, module.names)):
        try:
            process.run_block(_parse(process, module).body)
            module.loaded = True
        except syntax.Unreadable as reason:
            if state.disk.was_shipped(path):
                process.facts.skipped.append(f"{process.point().file}: {reason}")
            module.names.incomplete = state.ran_unknown_code = True
            state.assume_any_change(process.point())
    return module


def _parse(process: Process, module: Module) -> ast.Module:
    facts, source = process.facts, process.state.disk.read(module.path)
    if source is None:
        raise syntax.Unreadable("it is too large, or the job changes it")
    text = facts.sources[module.path] = source.decode("utf-8-sig", errors="replace")
    module.lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if module.path not in facts.trees:
        process.state.step(len(source) // 40)
        try:
            facts.trees[module.path] = syntax.parse(source, module.lines, process.state.installed)
        except SyntaxError as error:
            process.line = error.lineno or 1
            facts.bad_syntax.append(BadSyntax(process.point(), error.msg))
            raise Raised from None
    return facts.trees[module.path]


def _record(process: Process, module: str, names: tuple[str, ...], own: bool = False) -> None:
    disk, stem = process.state.disk, module.replace(".", "/") if own else module.partition(".")[0]
    elsewhere = process.path_changed or any(
        disk.exists(f"{folder}/{stem}{ending}") is None
        for folder in process.search_path
        for ending in ("", ".py")
    )
    installs = tuple(process.facts.installs)
    process.facts.imports.append(Import(process.point(), module, names, installs, elsewhere, own))
