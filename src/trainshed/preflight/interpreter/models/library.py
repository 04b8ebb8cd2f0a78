"""Calls into libraries: a few are worked out, and all others are recorded."""

import ast
import json
import posixpath
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from trainshed.preflight.interpreter import attributes, imports
from trainshed.preflight.interpreter.branches import Bindings
from trainshed.preflight.interpreter.facts import mark_read_whole, mark_retained
from trainshed.preflight.interpreter.models import argparse, effects, shell
from trainshed.preflight.interpreter.models.environ import Environment
from trainshed.preflight.interpreter.objects import Arguments, Class, Instance, Module
from trainshed.preflight.interpreter.operators import as_path
from trainshed.preflight.interpreter.state import Exited, Process, Raised
from trainshed.preflight.interpreter.values import (
    UNKNOWN_PART,
    DictValue,
    ListValue,
    Unknown,
    UnsetVariable,
    Value,
    as_operand,
    from_text,
    is_constant,
    member_of,
    members,
    to_text,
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
    model = _MODELS.get(name) or argparse.MODELS.get(name) or shell.MODELS.get(name)
    return model(process, arguments) if model else effects.record(process, callee, arguments)


def _pure(process: Process, function: Callable[..., Any], arguments: Arguments) -> Value:
    given = list(map(as_operand, arguments.positional))
    if is_constant(given) and arguments.complete and not arguments.named:
        with suppress(Exception):  # the program would raise it; that isn't ours to predict
            result = function(*given)
            return process.branches.new_value(result) if is_constant(result) else Unknown()
    return Unknown()


def _models(*names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        _MODELS.update(dict.fromkeys(names, model))
        return model

    return register


@_models("os.path.join")
def _join(process: Process, arguments: Arguments) -> Value:
    if isinstance(arguments.get(0), UnsetVariable):
        return effects.record(process, Unknown("os.path.join"), arguments)
    return from_text(posixpath.join("", *map(to_text, arguments.positional)))


@_models("pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath")
def _path(process: Process, arguments: Arguments) -> Value:
    return as_path(to_text(_join(process, arguments)) or ".")


@_models("os.path.abspath", "os.path.realpath")
def _absolute(process: Process, arguments: Arguments) -> Value:
    return from_text(process.path(arguments.get(0, "path")))


@_models("os.getcwd", "pathlib.Path.cwd")
def _cwd(process: Process, arguments: Arguments) -> Value:
    return from_text(process.cwd)


@_models("os.chdir")
def _change_folder(process: Process, arguments: Arguments) -> Value:
    process.cwd = (
        UNKNOWN_PART if process.branches.entered else process.path(arguments.get(0, "path"))
    )


@_models("str", "os.fspath")
def _text(process: Process, arguments: Arguments) -> Value:
    return from_text(to_text(arguments.get(0))) if len(arguments.values) == 1 else Unknown()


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
    exists = process.state.disk.exists(process.path(arguments.get(0, "path")))
    return (
        False if exists is False and not isinstance(arguments.get(0), UnsetVariable) else Unknown()
    )


@_models("list", "tuple", "sorted", "reversed", "set")
def _collection(process: Process, arguments: Arguments) -> Value:
    """Their order and repeats aren't followed, so the result is only like its members."""
    mark_read_whole(arguments.get(0))
    return (
        member_of(arguments.get(0)) if arguments.values else process.branches.new_value([], False)
    )


@_models("range")
def _range(process: Process, arguments: Arguments) -> Value:
    return () if arguments.positional == [0] else Unknown()


@_models("enumerate", "iter", "tqdm.tqdm", "tqdm.auto.tqdm")
def _one_by_one(process: Process, arguments: Arguments) -> Value:
    return member_of(arguments.get(0))


@_models("map")
def _map(process: Process, arguments: Arguments) -> Value:
    results = []
    with process.maybe_run():
        given = Arguments(list(map(member_of, arguments.positional[1:])))
        results.append(process.call(arguments.get(0), given))
    return process.branches.new_value(results, complete=False)


@_models("dict")
def _dict(process: Process, arguments: Arguments) -> Value:
    first = arguments.get(0)
    if isinstance(first, Environment):
        return first.copy() if not arguments.named and arguments.complete else Unknown()
    whole = arguments.complete and (first is None or isinstance(as_operand(first), DictValue))
    return process.branches.new_value({**(first or {}), **arguments.named}) if whole else Unknown()


@_models("vars")
def _vars(process: Process, arguments: Arguments) -> Value:
    owner = arguments.get(0)
    return attributes.as_dict_value(process, owner) if isinstance(owner, Instance) else Unknown()


@_models("getattr")
def _getattr(process: Process, arguments: Arguments) -> Value:
    owner, name = arguments.get(0), arguments.get(1)
    if not isinstance(name, str):
        for each in owner.names if isinstance(owner, Module) else ():
            process.escape(owner.names[each])
        process.escape(owner)
        return Unknown()
    has_default = len(arguments.positional) > 2
    sure = isinstance(owner, Instance | Module | Class) and name in owner.names
    return attributes.attribute(process, owner, name) if sure or not has_default else Unknown()


@_models("setattr")
def _setattr(process: Process, arguments: Arguments) -> Value:
    owner, name = arguments.get(0), arguments.get(1)
    if isinstance(name, str):
        attributes.set_attribute(process, owner, name, arguments.get(2))
    elif isinstance(owner, Instance | Module | Class):
        owner.names.forget_values()
    else:
        attributes.set_attribute(process, owner, UNKNOWN_PART, Unknown())


@_models("globals", "locals")
def _own_names(process: Process, arguments: Arguments) -> Value:
    process.scope.module.names.forget_values()
    process.state.ran_unknown_code = True  # it may call anything
    return Unknown()


@_models("super")
def _super(process: Process, arguments: Arguments) -> Value:
    scope = process.scope
    if scope.method_of is None or not isinstance(scope.receiver, Instance):
        return Unknown()
    parents = Class(Bindings(process.branches), scope.method_of.bases)
    return Instance(parents, Bindings(process.branches), super_of=scope.receiver)


@_models("sys.exit", "exit", "quit", "os._exit")
def _exit(process: Process, arguments: Arguments) -> Value:
    raise Raised if truth(arguments.get(0)) else Exited


@_models("exec", "runpy.run_path", "runpy.run_module", "importlib.util.module_from_spec")
def _run_anything(process: Process, arguments: Arguments) -> Value:
    process.state.ran_unknown_code = True
    process.state.assume_any_change(process.point())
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
    process.path_changed |= not process.state.disk.is_folder(folder)


@_models("torch.cuda.is_available", "torch.cuda.device_count", "torch.cuda.is_bf16_supported")
def _count_gpus(process: Process, arguments: Arguments) -> Value:
    return False if process.state.has_gpu is False else Unknown()


@_models("torch.device")
def _device(process: Process, arguments: Arguments) -> Value:
    return Unknown("torch.device()", to_text(arguments.get(0, "type")).strip(UNKNOWN_PART))


@_models("torch.multiprocessing.spawn", "torch_xla.distributed.xla_multiprocessing.spawn")
def _spawn(process: Process, arguments: Arguments) -> Value:
    rest = members(arguments.get(1, "args") or ())
    with process.maybe_run():
        given = Arguments([Unknown(), *(rest or [])], complete=rest is not None)
        process.call(arguments.get(0, "fn"), given)
    return Unknown()


@_models("pandas.concat", "numpy.concatenate", "numpy.vstack", "numpy.stack", "torch.cat")
def _concatenate(process: Process, arguments: Arguments) -> Value:
    parts = arguments.get(0)
    mark_retained(ListValue(parts) if isinstance(parts, tuple) else parts)
    return Unknown()
