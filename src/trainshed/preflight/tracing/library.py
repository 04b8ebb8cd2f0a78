"""Calls into libraries: a few are worked out, and all others are recorded."""

import ast
import json
import posixpath
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from trainshed.preflight.tracing import access, argparsing, effects, imports, shell
from trainshed.preflight.tracing.course import Names
from trainshed.preflight.tracing.environment import Environment
from trainshed.preflight.tracing.facts import keep, keep_lines
from trainshed.preflight.tracing.objects import Arguments, Class, Instance, Module
from trainshed.preflight.tracing.operators import as_path
from trainshed.preflight.tracing.process import Exited, Process, Raised
from trainshed.preflight.tracing.values import (
    HOLE,
    Absent,
    Items,
    Table,
    Unknown,
    Value,
    from_text,
    known,
    member_of,
    members,
    plain,
    text_of,
    truth,
)

Model = Callable[[Process, Arguments], Value]

# Safe to work out with Python's own, when every argument is a constant.
PURE: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (int, float, bool, len, min, max, abs, any, all)},
    **{f"os.path.{n}": getattr(posixpath, n) for n in ("basename", "dirname", "splitext", "split")},
    "json.loads": json.loads,
    "json.dumps": json.dumps,
    "ast.literal_eval": ast.literal_eval,
    "shlex.split": shlex.split,
    "shlex.quote": shlex.quote,
}
_MODELS: dict[str, Model] = {}


def call_library(process: Process, callee: Unknown, arguments: Arguments) -> Value:
    name = callee.name
    if name in PURE:
        return _pure(process, PURE[name], arguments)
    model = _MODELS.get(name) or argparsing.MODELS.get(name) or shell.MODELS.get(name)
    return model(process, arguments) if model else effects.record(process, callee, arguments)


def _pure(process: Process, function: Callable[..., Any], arguments: Arguments) -> Value:
    given = list(map(plain, arguments.positional))
    if known(given) and arguments.complete and not arguments.named:
        with suppress(Exception):  # the program would raise it; that isn't ours to predict
            result = function(*given)
            return process.course.adopt(result) if known(result) else Unknown()
    return Unknown()


def _models(*names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        _MODELS.update(dict.fromkeys(names, model))
        return model

    return register


@_models("os.path.join")
def _join(process: Process, arguments: Arguments) -> Value:
    if isinstance(arguments.get(0), Absent):
        return effects.record(process, Unknown("os.path.join"), arguments)
    return from_text(posixpath.join("", *map(text_of, arguments.positional)))


@_models("pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath")
def _path(process: Process, arguments: Arguments) -> Value:
    return as_path(text_of(_join(process, arguments)) or ".")


@_models("os.path.abspath", "os.path.realpath")
def _absolute(process: Process, arguments: Arguments) -> Value:
    return from_text(process.path(arguments.get(0, "path")))


@_models("os.getcwd", "pathlib.Path.cwd")
def _cwd(process: Process, arguments: Arguments) -> Value:
    return from_text(process.cwd)


@_models("os.chdir")
def _change_folder(process: Process, arguments: Arguments) -> Value:
    process.cwd = HOLE if process.course.regions else process.path(arguments.get(0, "path"))


@_models("str", "os.fspath")
def _text(process: Process, arguments: Arguments) -> Value:
    return from_text(text_of(arguments.get(0))) if len(arguments.values) == 1 else Unknown()


@_models("os.getenv")
def _getenv(process: Process, arguments: Arguments) -> Value:
    return process.environment.get(arguments.get(0, "key"), arguments.get(1, "default"))


@_models("dotenv.load_dotenv", "os.putenv")
def _set_anything(process: Process, arguments: Arguments) -> Value:
    process.environment.forget_values()
    return Unknown()


@_models(
    *(f"os.path.{name}" for name in ("exists", "isdir", "isfile")),
    *(f"pathlib.Path.{name}" for name in ("exists", "is_dir", "is_file")),
)
def _exists(process: Process, arguments: Arguments) -> Value:
    exists = process.world.disk.exists(process.path(arguments.get(0, "path")))
    return False if exists is False and not isinstance(arguments.get(0), Absent) else Unknown()


@_models("list", "tuple", "sorted", "reversed", "set")
def _collection(process: Process, arguments: Arguments) -> Value:
    """Their order and repeats aren't followed, so the result is only like its members."""
    keep_lines(arguments.get(0))
    return member_of(arguments.get(0)) if arguments.values else process.course.adopt([], False)


@_models("range")
def _range(process: Process, arguments: Arguments) -> Value:
    return () if arguments.positional == [0] else Unknown()


@_models("enumerate", "iter", "tqdm.tqdm", "tqdm.auto.tqdm")
def _one_by_one(process: Process, arguments: Arguments) -> Value:
    return member_of(arguments.get(0))


@_models("map")
def _map(process: Process, arguments: Arguments) -> Value:
    results = []
    with process.perhaps():
        given = Arguments(list(map(member_of, arguments.positional[1:])))
        results.append(process.call(arguments.get(0), given))
    return process.course.adopt(results, complete=False)


@_models("dict")
def _dict(process: Process, arguments: Arguments) -> Value:
    first = arguments.get(0)
    if isinstance(first, Environment):
        return first.copy() if not arguments.named and arguments.complete else Unknown()
    whole = arguments.complete and (first is None or isinstance(plain(first), Table))
    return process.course.adopt({**(first or {}), **arguments.named}) if whole else Unknown()


@_models("vars")
def _vars(process: Process, arguments: Arguments) -> Value:
    owner = arguments.get(0)
    return access.as_table(process, owner) if isinstance(owner, Instance) else Unknown()


@_models("getattr")
def _getattr(process: Process, arguments: Arguments) -> Value:
    owner, name = arguments.get(0), arguments.get(1)
    if not isinstance(name, str):
        for each in owner.names if isinstance(owner, Module) else ():
            process.hand_over(owner.names[each])
        process.hand_over(owner)
        return Unknown()
    has_default = len(arguments.positional) > 2
    sure = isinstance(owner, Instance | Module | Class) and name in owner.names
    return access.attribute(process, owner, name) if sure or not has_default else Unknown()


@_models("setattr")
def _setattr(process: Process, arguments: Arguments) -> Value:
    owner, name = arguments.get(0), arguments.get(1)
    if isinstance(name, str):
        access.set_attribute(process, owner, name, arguments.get(2))
    elif isinstance(owner, Instance | Module | Class):
        owner.names.forget_values()
    else:
        access.set_attribute(process, owner, HOLE, Unknown())


@_models("globals", "locals")
def _own_names(process: Process, arguments: Arguments) -> Value:
    process.scope.module.names.forget_values()
    process.world.lost = True  # it may call anything
    return Unknown()


@_models("super")
def _super(process: Process, arguments: Arguments) -> Value:
    scope = process.scope
    if scope.method_of is None or not isinstance(scope.receiver, Instance):
        return Unknown()
    parents = Class(Names(process.course), scope.method_of.bases)
    return Instance(parents, Names(process.course), stands_for=scope.receiver)


@_models("sys.exit", "exit", "quit", "os._exit")
def _exit(process: Process, arguments: Arguments) -> Value:
    raise Raised if truth(arguments.get(0)) else Exited


@_models("exec", "runpy.run_path", "runpy.run_module", "importlib.util.module_from_spec")
def _run_anything(process: Process, arguments: Arguments) -> Value:
    process.world.lost = True
    process.world.anything_may_change(process.site())
    return Unknown()


@_models("importlib.import_module", "__import__")
def _import(process: Process, arguments: Arguments) -> Value:
    name = arguments.get(0, "name")
    if not isinstance(name, str) or name.startswith(".") or not name:
        return _run_anything(process, arguments)
    module = imports.import_module(process, name)
    return Unknown() if "." in name and len(arguments.values) == 1 else module


@_models("sys.path.append", "sys.path.insert", "site.addsitedir")
def _extend_path(process: Process, arguments: Arguments) -> Value:
    given = arguments.positional
    folder = process.path(given[-1] if given else Unknown())
    process.search_path.insert(0 if given[1:] else len(process.search_path), folder)
    # It may be a zip file, or a place that we can't list.
    process.path_changed |= not process.world.disk.is_folder(folder)


@_models("torch.cuda.is_available", "torch.cuda.device_count", "torch.cuda.is_bf16_supported")
def _count_gpus(process: Process, arguments: Arguments) -> Value:
    return False if process.world.has_gpu is False else Unknown()


@_models("torch.device")
def _device(process: Process, arguments: Arguments) -> Value:
    return Unknown("torch.device()", text_of(arguments.get(0, "type")).strip(HOLE))


@_models("torch.multiprocessing.spawn", "torch_xla.distributed.xla_multiprocessing.spawn")
def _spawn(process: Process, arguments: Arguments) -> Value:
    rest = members(arguments.get(1, "args") or ())
    with process.perhaps():
        given = Arguments([Unknown(), *(rest or [])], complete=rest is not None)
        process.call(arguments.get(0, "fn"), given)
    return Unknown()


@_models("pandas.concat", "numpy.concatenate", "numpy.vstack", "numpy.stack", "torch.cat")
def _concatenate(process: Process, arguments: Arguments) -> Value:
    parts = arguments.get(0)
    keep(Items(parts) if isinstance(parts, tuple) else parts)
    return Unknown()
