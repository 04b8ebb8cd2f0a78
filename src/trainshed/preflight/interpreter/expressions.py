"""Works out expressions, and assigns their values."""

import ast
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from trainshed.preflight.interpreter import attributes, operators
from trainshed.preflight.interpreter.branches import Bindings, Branch
from trainshed.preflight.interpreter.facts import mark_read_whole, mark_retained
from trainshed.preflight.interpreter.objects import Arguments, Function, Scope
from trainshed.preflight.interpreter.state import Process
from trainshed.preflight.interpreter.values import (
    CONSTANTS,
    UNKNOWN_PART,
    DictValue,
    Unknown,
    Value,
    from_text,
    member_of,
    members,
    merge,
    to_text,
    truth,
)

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Evaluator(Process):
    @abstractmethod
    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Function: ...

    @abstractmethod
    def for_each(self, collection: Value, body: Callable[[Value], None]) -> bool:
        """Whether each member was visited, and exactly once."""

    def evaluate(self, node: ast.expr) -> Value:
        self.state.step()
        return _HANDLERS.get(type(node), Evaluator._parts_only)(self, node)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.scope.shared.get(name, self.scope.names).set(name, value)
            case ast.Attribute(owner, name):
                attributes.set_attribute(self, self.evaluate(owner), name, value)
            case ast.Subscript(owner, key):
                attributes.set_item(self, self.evaluate(owner), self.evaluate(key), value)
            case ast.Starred(inner):
                self.assign(inner, Unknown())
            case ast.Tuple(targets) | ast.List(targets):
                values = members(value)
                starred = any(isinstance(each, ast.Starred) for each in targets)
                if values is None or starred or len(values) != len(targets):
                    values = [member_of(value) for _ in targets]
                for each, member in zip(targets, values, strict=True):
                    self.assign(each, member)

    def _parts_only(self, node: ast.expr) -> Value:
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.expr):
                self.evaluate(part)
        return Unknown()

    def _constant(self, node: ast.Constant) -> Value:
        value = node.value
        if isinstance(value, str):
            return from_text(value)
        return self.branches.new_value(value) if isinstance(value, CONSTANTS) else Unknown()

    def _name(self, node: ast.Name) -> Value:
        holder = self.scope.bindings_with(node.id)
        return holder[node.id] if holder is not None else Unknown(node.id)

    def _attribute(self, node: ast.Attribute) -> Value:
        return attributes.attribute(self, self.evaluate(node.value), node.attr)

    def _subscript(self, node: ast.Subscript) -> Value:
        owner, key = self.evaluate(node.value), self.evaluate(node.slice)
        self.line = node.lineno
        return attributes.item(self, owner, key)

    def _slice(self, node: ast.Slice) -> Value:
        bounds = [part and self.evaluate(part) for part in (node.lower, node.upper, node.step)]
        usable = all(bound is None or isinstance(bound, int) for bound in bounds)
        return slice(*bounds) if usable else Unknown()

    def _call(self, node: ast.Call) -> Value:
        callee = self.evaluate(node.func)
        positional, complete = self._spread(node.args)
        arguments = Arguments(positional, {}, complete)
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                arguments.named[keyword.arg] = value
            elif isinstance(value, DictValue) and not value.incomplete:
                arguments.named |= {str(name): item for name, item in value.items()}
            else:
                arguments.complete = False
        self.line = node.lineno
        return self.call(callee, arguments)

    def _spread(self, nodes: Sequence[ast.expr]) -> tuple[list[Value], bool]:
        """With whether the number of values is right."""
        values: list[Value] = []
        complete = True
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node))
            elif (spread := members(value := self.evaluate(node.value))) is not None:
                values += spread
            else:
                values.append(member_of(value))
                complete = False
        return values, complete

    def _sequence(self, node: ast.List | ast.Tuple) -> Value:
        values, complete = self._spread(node.elts)
        as_tuple = isinstance(node, ast.Tuple) and complete
        return self.branches.new_value(tuple(values) if as_tuple else values, complete)

    def _dict(self, node: ast.Dict) -> Value:
        entries: dict[Value, Value] = {}
        complete = True
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key, value = key_node and self.evaluate(key_node), self.evaluate(value_node)
            if key_node is None and isinstance(value, DictValue) and not value.incomplete:
                entries |= value
            elif key_node is not None and isinstance(key, CONSTANTS):
                entries[key] = value
            else:
                entries[object()], complete = value, False
        return self.branches.new_value(entries, complete)

    def _text(self, node: ast.JoinedStr) -> Value:
        return from_text("".join(to_text(self.evaluate(part)) for part in node.values))

    def _field(self, node: ast.FormattedValue) -> Value:
        value = self.evaluate(node.value)
        return from_text(
            to_text(value) if node.conversion < 0 and not node.format_spec else UNKNOWN_PART
        )

    def _binary(self, node: ast.BinOp) -> Value:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        return operators.binary(self.branches, node.op, left, right)

    def _unary(self, node: ast.UnaryOp) -> Value:
        value = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return Unknown() if (holds := truth(value)) is None else not holds
        negated = isinstance(node.op, ast.USub) and isinstance(value, int | float)
        return -value if negated else Unknown()

    def _boolean(self, node: ast.BoolOp, first: int = 0) -> Value:
        value, stops_at = self.evaluate(node.values[first]), isinstance(node.op, ast.Or)
        if first == len(node.values) - 1 or truth(value) is stops_at:
            return value
        if truth(value) is not None:
            return self._boolean(node, first + 1)
        rest: Value = Unknown()
        with self.maybe_run(Branch(node.values[first])):
            rest = self._boolean(node, first + 1)
        # `unknown and False` is false either way.
        return False if not stops_at and rest is False else merge(value, rest)

    def _compare(self, node: ast.Compare) -> Value:
        left, sure = self.evaluate(node.left), True
        for op, part in zip(node.ops, node.comparators, strict=True):
            is_set = isinstance(part, ast.Set) and isinstance(op, ast.In | ast.NotIn)
            right = self.evaluate(ast.Tuple(part.elts) if is_set else part)  # type: ignore[attr-defined]
            holds = operators.compare(op, left, right)
            if holds is False:
                return False
            left, sure = right, sure and holds is True
        return True if sure else Unknown()

    def _choice(self, node: ast.IfExp) -> Value:
        holds = truth(self.evaluate(node.test))
        if holds is not None:
            return self.evaluate(node.body if holds else node.orelse)
        results: list[Value] = [Unknown(), Unknown()]
        for index, side in enumerate((node.body, node.orelse)):
            with self.maybe_run(Branch(node.test)):
                results[index] = self.evaluate(side)
        return merge(*results)

    def _walrus(self, node: ast.NamedExpr) -> Value:
        value, scope = self.evaluate(node.value), self.scope
        (scope.bindings_with(node.target.id) or scope.names).set(node.target.id, value)
        return value

    def _comprehension(self, node: Comprehension) -> Value:
        results: list[Value] = []
        exact = not isinstance(node, ast.SetComp)
        parts = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt

        def step(loops: list[ast.comprehension], tests: list[ast.expr]) -> None:
            nonlocal exact
            if tests:
                if (holds := truth(self.evaluate(tests[0]))) is None:
                    exact = False
                    with self.maybe_run(Branch(tests[0])):
                        step(loops, tests[1:])
                elif holds:
                    step(loops, tests[1:])
            elif loops:

                def body(member: Value) -> None:
                    self.assign(loops[0].target, member)
                    step(loops[1:], loops[0].ifs)

                collection = self.evaluate(loops[0].iter)
                if isinstance(node, ast.ListComp) and not loops[0].ifs:
                    mark_read_whole(collection)
                exact = self.for_each(collection, body) and exact
            else:
                results.append(self.evaluate(parts))

        scope = Scope(self.scope.module, Bindings(self.branches), self.scope)
        with self.inside(scope):
            if isinstance(node, ast.GeneratorExp):  # whoever gets it may stop early
                with self.maybe_run():
                    step(node.generators, [])
            else:
                step(node.generators, [])
                for result in results:
                    mark_retained(result[-1] if isinstance(result, tuple) and result else result)
        if not isinstance(node, ast.DictComp):
            return self.branches.new_value(results, exact)
        with suppress(TypeError):
            exact = exact and all(isinstance(key, CONSTANTS) for key, _ in results)
            return self.branches.new_value(dict(results), exact)
        return Unknown()


_HANDLERS: dict[type[ast.expr], Callable[[Evaluator, Any], Value]] = {
    ast.Constant: Evaluator._constant,
    ast.Name: Evaluator._name,
    ast.Attribute: Evaluator._attribute,
    ast.Subscript: Evaluator._subscript,
    ast.Slice: Evaluator._slice,
    ast.Call: Evaluator._call,
    ast.List: Evaluator._sequence,
    ast.Tuple: Evaluator._sequence,
    ast.Dict: Evaluator._dict,
    ast.JoinedStr: Evaluator._text,
    ast.FormattedValue: Evaluator._field,
    ast.BinOp: Evaluator._binary,
    ast.UnaryOp: Evaluator._unary,
    ast.BoolOp: Evaluator._boolean,
    ast.Compare: Evaluator._compare,
    ast.IfExp: Evaluator._choice,
    ast.NamedExpr: Evaluator._walrus,
    ast.Lambda: lambda evaluator, node: evaluator.define(node),
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), Evaluator._comprehension
    ),
}
