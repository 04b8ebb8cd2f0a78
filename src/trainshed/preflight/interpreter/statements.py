"""Follows statements. A branch that may not be taken is followed too, as unsure."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from trainshed.preflight.interpreter import attributes, imports, operators
from trainshed.preflight.interpreter.branches import Branch
from trainshed.preflight.interpreter.calls import Caller
from trainshed.preflight.interpreter.facts import ANY_ERROR, Call
from trainshed.preflight.interpreter.models import methods
from trainshed.preflight.interpreter.models.environ import Environment
from trainshed.preflight.interpreter.objects import Arguments, Module
from trainshed.preflight.interpreter.state import (
    AnalysisState,
    Broke,
    Continued,
    Exited,
    Jump,
    ProcessStart,
    Program,
    Raised,
    Returned,
)
from trainshed.preflight.interpreter.values import (
    ListValue,
    Unknown,
    Value,
    member_of,
    members,
    truth,
)

MAX_UNROLLED, MAX_REPEATED_LOOPS = 64, 2
_EXITS = ("exit", "_exit", "quit")


class Interpreter(Caller):
    def run_block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.state.step()
            self.line = statement.lineno
            if handler := _HANDLERS.get(type(statement)):
                handler(self, statement)

    def for_each(self, collection: Value, body: Callable[[Value], None]) -> bool:
        scope, depth = self.scope, len(self.branches.entered)
        returns, loop_exits = len(scope.returned), scope.loop_exits
        values = members(collection)
        if unrolled := values is not None and len(values) <= MAX_UNROLLED:
            with suppress(Broke):
                for value in values or []:
                    with suppress(Continued):
                        body(value)
        else:
            # The second pass sees what the first may have changed.
            nesting = sum(branch.repeats for branch in self.branches.entered)
            for _ in range(2 if nesting < MAX_REPEATED_LOOPS else 1):
                with self.maybe_run(Branch(repeats=True)):
                    body(member_of(collection))
        if len(scope.returned) == returns:
            self.branches.leave_to(depth)
        whole, scope.loop_exits = unrolled and scope.loop_exits == loop_exits, loop_exits
        return whole

    def _assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _annotated(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _augmented(self, node: ast.AugAssign) -> None:
        before, value = self.evaluate(node.target), self.evaluate(node.value)
        if isinstance(before, ListValue) and isinstance(node.op, ast.Add):
            methods.call_method(self, before, "extend", Arguments([value]))
            return
        self.escape(before)
        self.assign(node.target, operators.binary(self.branches, node.op, before, value))

    def _delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                owner, key = self.evaluate(target.value), self.evaluate(target.slice)
                key = key if isinstance(owner, Environment) else Unknown()
                attributes.set_item(self, owner, key, Unknown())
            else:
                self.assign(target, Unknown())

    def _if(self, node: ast.If) -> None:
        holds = truth(self.evaluate(node.test))
        if holds is not None:
            self.run_block(node.body if holds else node.orelse)
            return
        for block in filter(None, (node.body, node.orelse)):
            with self.maybe_run(Branch(node.test)):
                self.run_block(block)

    def _for(self, node: ast.For | ast.AsyncFor) -> None:
        def body(member: Value) -> None:
            self.assign(node.target, member)
            self.run_block(node.body)

        self.for_each(self.evaluate(node.iter), body)
        self._maybe_run_block(node.orelse)

    def _while(self, node: ast.While) -> None:
        if truth(self.evaluate(node.test)) is not False:
            self.for_each(Unknown(), lambda _: self.run_block(node.body))
        self._maybe_run_block(node.orelse)

    def _match(self, node: ast.Match) -> None:
        self.evaluate(node.subject)
        for case in node.cases:
            with self.maybe_run(Branch(node.subject)):
                for pattern in ast.walk(case.pattern):
                    if name := getattr(pattern, "name", None):
                        self.scope.names.set(name, Unknown())
                self.run_block(case.body)

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        survived = [handler for handler in node.handlers if not _always_fails(handler.body)]
        caught = {name for handler in survived for name in _caught_by(handler)}
        if _may_end_well(node.finalbody):
            caught |= ANY_ERROR
        try:
            if not caught:
                self.run_block([*node.body, *node.orelse])
                return
            with self.maybe_run(Branch(catches=frozenset(caught))):
                self.run_block([*node.body, *node.orelse])
            for handler in survived:
                with self.maybe_run(Branch(fallback=True)):
                    if handler.name:
                        self.scope.names.set(handler.name, Unknown())
                    self.run_block(handler.body)
        finally:
            self.run_block(node.finalbody)

    def _with(self, node: ast.With | ast.AsyncWith) -> None:
        caught: set[str] = set()
        for each in node.items:
            manager = self.evaluate(each.context_expr)
            caught |= _swallowed_by(manager)
            if each.optional_vars:
                self.assign(
                    each.optional_vars, manager if isinstance(manager, Unknown) else Unknown()
                )
        if caught:
            with self.maybe_run(Branch(catches=frozenset(caught))):
                self.run_block(node.body)
        else:
            self.run_block(node.body)

    def _return(self, node: ast.Return) -> None:
        self.scope.returned.append(node.value and self.evaluate(node.value))
        raise Returned

    def _leave_loop(self, node: ast.Break | ast.Continue) -> None:
        self.scope.loop_exits += 1
        raise Broke if isinstance(node, ast.Break) else Continued

    def _raise(self, node: ast.Raise) -> None:
        if node.exc and "SystemExit" in ast.unparse(node.exc) and not _is_failure(node):
            raise Exited
        raise Raised

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.assign(ast.Name(node.name), self.decorate(self.define(node), node.decorator_list))

    def _class(self, node: ast.ClassDef) -> None:
        cls = self.decorate(self.define_class(node), node.decorator_list)
        self.assign(ast.Name(node.name), cls)

    def _share(self, node: ast.Global | ast.Nonlocal) -> None:
        scope = self.scope
        for name in node.names:
            outer = (
                isinstance(node, ast.Nonlocal) and scope.outer and scope.outer.bindings_with(name)
            )
            scope.shared[name] = outer or scope.module.names

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for name, value in imports.run_import(self, node):
            self.assign(ast.Name(name), value)

    def _maybe_run_block(self, statements: Sequence[ast.stmt]) -> None:
        if statements:
            with self.maybe_run():
                self.run_block(statements)


def run_python(state: AnalysisState, start: ProcessStart, program: Program) -> Module | None:
    """Returns its main module, if that was followed to the end."""
    interpreter = Interpreter(state, start, [program.target, *program.arguments])
    depth = len(state.branches.entered)
    try:
        module = imports.run_main(interpreter, start.point, program)
        if module and program.then_call in module.names:
            with suppress(Jump):
                interpreter.call(module.names[program.then_call], Arguments([Unknown()]))
        return module
    except Jump:
        return None
    finally:
        state.branches.leave_to(depth)


def _caught_by(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return set(ANY_ERROR)
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = {ast.unparse(kind).rpartition(".")[2] for kind in kinds}
    return (
        names if all(name[:1].isupper() and not name.isupper() for name in names) else {*ANY_ERROR}
    )


def _swallowed_by(manager: Value) -> set[str]:
    call = manager.origin if isinstance(manager, Unknown) else None
    if not isinstance(call, Call):
        return set(ANY_ERROR)  # the program's own, or who knows what
    if call.function not in ("suppress", "raises", "catch", "ExitStack"):
        return set()
    return {getattr(kind, "name", "") for kind in call.arguments.positional} or set(ANY_ERROR)


def _always_fails(block: Sequence[ast.stmt]) -> bool:
    return _is_failure(block[-1]) and not _may_end_well(block[:-1])


def _is_failure(statement: ast.AST) -> bool:
    match statement:
        case ast.Raise(ast.Call(ast.Name("SystemExit"), arguments)):
            return _is_error_status(arguments)
        case ast.Raise(exception):
            return not (isinstance(exception, ast.Name) and exception.id == "SystemExit")
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments)):
            return name in _EXITS and _is_error_status(arguments)
    return False


def _is_error_status(arguments: list[ast.expr]) -> bool:
    return bool(arguments and isinstance(arguments[0], ast.Constant) and arguments[0].value)


def _may_end_well(block: Sequence[ast.stmt]) -> bool:
    for node in (each for statement in block for each in ast.walk(statement)):
        match node:
            case ast.Return() | ast.Break() | ast.Continue():
                return True
            case ast.Name(name) | ast.Attribute(attr=name) if name in (*_EXITS, "SystemExit"):
                return True
    return False


_HANDLERS: dict[type[ast.stmt], Callable[[Interpreter, Any], object]] = {
    ast.Expr: lambda interpreter, node: interpreter.evaluate(node.value),
    ast.Assert: lambda interpreter, node: interpreter.evaluate(node.test),
    ast.Assign: Interpreter._assign,
    ast.AnnAssign: Interpreter._annotated,
    ast.AugAssign: Interpreter._augmented,
    ast.Delete: Interpreter._delete,
    ast.If: Interpreter._if,
    ast.While: Interpreter._while,
    ast.Match: Interpreter._match,
    ast.Return: Interpreter._return,
    ast.Raise: Interpreter._raise,
    ast.ClassDef: Interpreter._class,
    **dict.fromkeys((ast.For, ast.AsyncFor), Interpreter._for),
    **dict.fromkeys((ast.Try, ast.TryStar), Interpreter._try),
    **dict.fromkeys((ast.With, ast.AsyncWith), Interpreter._with),
    **dict.fromkeys((ast.Break, ast.Continue), Interpreter._leave_loop),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), Interpreter._function),
    **dict.fromkeys((ast.Global, ast.Nonlocal), Interpreter._share),
    **dict.fromkeys((ast.Import, ast.ImportFrom), Interpreter._import),
}
