"""Defining and calling the program's own functions and classes."""

import ast
from abc import ABC
from contextlib import suppress
from functools import cached_property, reduce

from trainshed.preflight.interpreter import attributes
from trainshed.preflight.interpreter.branches import Bindings
from trainshed.preflight.interpreter.expressions import Evaluator
from trainshed.preflight.interpreter.models import effects, library, methods
from trainshed.preflight.interpreter.models.argparse import Parser
from trainshed.preflight.interpreter.models.environ import Environment
from trainshed.preflight.interpreter.objects import (
    Arguments,
    Class,
    Function,
    Instance,
    Method,
    Scope,
)
from trainshed.preflight.interpreter.state import Returned
from trainshed.preflight.interpreter.values import DictValue, ListValue, Unknown, Value, merge

MAX_DEPTH = 24
_KINDS = {"staticmethod", "classmethod", "property"}
# Decorators after which a function does what it did before.
_TRANSPARENT = {
    *("record", "no_grad", "inference_mode", "wraps", "lru_cache", "cache"),
    *("abstractmethod", "dataclass"),
}


class Caller(Evaluator, ABC):
    @cached_property
    def _running(self) -> list[Function]:
        return []

    @cached_property
    def _escaped(self) -> set[object]:
        return set()

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Function:
        signature, scope = node.args, self.scope
        positional = [*signature.posonlyargs, *signature.args]
        pairs = [
            *zip(reversed(positional), reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        defaults = {name.arg: self.evaluate(default) for name, default in pairs if default}
        # A class's body isn't among the scopes that its methods see.
        outer = scope.outer if scope.owner and scope.outer else scope
        return Function(node, outer, defaults, scope.owner)

    def define_class(self, node: ast.ClassDef) -> Class:
        bases = [self.evaluate(base) for base in node.bases]
        cls = Class(Bindings(self.branches), [*bases, *(Unknown() for _ in node.keywords)])
        annotated = (each.target for each in node.body if isinstance(each, ast.AnnAssign))
        cls.fields = [target.id for target in annotated if isinstance(target, ast.Name)]
        with self.inside(Scope(self.scope.module, cls.names, self.scope, owner=cls)):
            self.run_block(node.body)
        return cls

    def decorate(self, value: Value, decorators: list[ast.expr]) -> Value:
        for node in reversed(decorators):
            decorator = self.evaluate(node)
            if not isinstance(decorator, Unknown):
                value = self.call(decorator, Arguments([value]))
                continue
            name = decorator.name.removesuffix("()").rpartition(".")[2]
            if isinstance(value, Function) and name in _KINDS:
                value.kind = name
            elif isinstance(value, Function) and name not in _TRANSPARENT:
                value.wrapped = True
            elif isinstance(value, Class) and name not in _TRANSPARENT:
                value.bases.append(Unknown())
        return value

    def call(self, callee: Value, arguments: Arguments) -> Value:
        match callee:
            case Function(wrapped=True) | Method(function=Function(wrapped=True)):
                self.escape(callee)
            case Function():
                return self._run(callee, arguments)
            case Method(receiver, function=Function() as function):
                positional = [receiver, *arguments.positional]
                return self._run(
                    function, Arguments(positional, arguments.named, arguments.complete)
                )
            case Method(receiver, name):
                return methods.call_method(self, receiver, name, arguments)
            case Class():
                return self._instantiate(callee, arguments)
            case Instance():
                return self.call(attributes.attribute(self, callee, "__call__"), arguments)
            case Unknown(could_be=()):
                return library.call_library(self, callee, arguments)
            case Unknown():
                results = [Unknown()]
                for each in callee.could_be:
                    with self.maybe_run():
                        results.append(self.call(each, arguments))
                return reduce(merge, results)
        return Unknown()

    def escape(self, value: Value) -> None:
        if isinstance(value, ListValue | DictValue | Parser):
            if value.incomplete and not isinstance(value, Parser):
                return
            value.incomplete = True
        if isinstance(value, Unknown) and value.name and not value.name.endswith(")"):
            effects.escape(self, value.name)
        if isinstance(value, Environment):
            value.forget_values()
        elif isinstance(value, list | tuple | dict | Unknown):
            inner = value.could_be if isinstance(value, Unknown) else value
            self.state.step(len(inner))
            for each in inner.values() if isinstance(inner, dict) else inner:
                self.escape(each)
        elif isinstance(value, Method) and value.function is None:
            self.escape(value.receiver)
        elif isinstance(value, Function | Method | Class | Instance):
            self._call_as_library(value)

    def _call_as_library(self, value: Function | Method | Class | Instance) -> None:
        """As a library might, once."""
        function = value.function if isinstance(value, Method) else value
        if function is None or function in self._escaped:
            return
        self._escaped.add(function)
        if isinstance(function, Instance):
            for cls in function.cls.with_ancestors() if function.cls else ():
                for name in cls.names:
                    if isinstance(method := cls.names[name], Function) and name != "__init__":
                        bound = not method.kind or method.kind == "property"
                        self.escape(Method(function, name, method) if bound else method)
            return
        receiver = [value.receiver] if isinstance(value, Method) else []
        with self.maybe_run():
            if isinstance(function, Class):
                self.escape(self._instantiate(function, Arguments(complete=False)))
            else:
                self._run(function, Arguments(receiver, complete=False))

    def _run(self, function: Function, arguments: Arguments) -> Value:
        if function in self._running:
            return Unknown()
        if len(self._running) >= MAX_DEPTH:
            self.state.ran_unknown_code = True
            return Unknown()
        node, module = function.node, function.scope.module
        scope = Scope(module, Bindings(self.branches), function.scope, method_of=function.owner)
        scope.receiver = arguments.get(0)
        self._bind(function, arguments, scope.names)
        self._running.append(function)
        try:
            with self.inside(scope):
                if isinstance(node, ast.Lambda):
                    return self.evaluate(node.body)
                if _runs_later(node, module.lines):
                    with self.maybe_run():
                        self.run_block(node.body)
                    return Unknown()
                with suppress(Returned):
                    self.run_block(node.body)
                    scope.returned.append(None)
                return reduce(merge, scope.returned)
        finally:
            self._running.pop()

    def _bind(self, function: Function, arguments: Arguments, names: Bindings) -> None:
        signature, named = function.node.args, dict(arguments.named)
        positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        given = dict(zip(positional, arguments.positional, strict=False))
        for name in (*positional, *(each.arg for each in signature.kwonlyargs)):
            default = function.defaults.get(name, Unknown()) if arguments.complete else Unknown()
            names.set(name, named.pop(name, given.get(name, default)))
        if signature.vararg:
            rest = arguments.positional[len(positional) :]
            whole = (
                tuple(rest) if arguments.complete else self.branches.new_value(rest, complete=False)
            )
            names.set(signature.vararg.arg, whole)
        if signature.kwarg:
            names.set(signature.kwarg.arg, self.branches.new_value(named, arguments.complete))

    def _instantiate(self, cls: Class, arguments: Arguments) -> Value:
        instance = Instance(cls, Bindings(self.branches))
        # Whatever else sets its attributes, such as a dataclass's __init__, isn't followed.
        instance.names.incomplete = (
            cls.bindings_with("__init__") is None or cls.library_base is not None
        )
        if cls.bindings_with("__init__") is not None:
            self.call(attributes.class_attribute(self, cls, "__init__", instance), arguments)
        elif cls.library_base is None:
            for name, value in arguments.named.items():
                instance.names.set(name, value)
        else:
            for value in arguments.values:
                self.escape(value)
        if cls.bindings_with("__post_init__") is not None:
            self.call(attributes.attribute(self, instance, "__post_init__"), Arguments())
        special = ("__new__", "__getattr__", "__setattr__", "__enter__", "__iter__", "__getitem__")
        if cls.library_base is not None or any(cls.bindings_with(n) is not None for n in special):
            self.escape(instance)
        return instance


def _runs_later(node: ast.FunctionDef | ast.AsyncFunctionDef, lines: list[str]) -> bool:
    text = lines[node.lineno - 1 : node.end_lineno]
    return isinstance(node, ast.AsyncFunctionDef) or (
        any("yield" in line for line in text)
        and any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
    )
