"""Works out which errors the program's `try` and `with` statements let it survive."""

import ast
from collections.abc import Sequence

from trainshed.preflight.interpreter.facts import ANY_ERROR, Call
from trainshed.preflight.interpreter.values import Unknown, Value

_EXITS = ("exit", "_exit", "quit")


def caught_by(handler: ast.ExceptHandler) -> set[str]:
    """Returns the names of the exceptions that an `except` clause catches."""
    if handler.type is None:
        return set(ANY_ERROR)
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = {ast.unparse(kind).rpartition(".")[2] for kind in kinds}
    # A name that doesn't look like a class's is a variable, which may hold any exception.
    all_classes = all(name[:1].isupper() and not name.isupper() for name in names)
    return names if all_classes else set(ANY_ERROR)


def swallowed_by(manager: Value) -> set[str]:
    """Returns the names of the exceptions that a context manager may swallow."""
    call = manager.origin if isinstance(manager, Unknown) else None
    if not isinstance(call, Call):
        return set(ANY_ERROR)  # it is the program's own, or of unknown origin
    if call.function not in ("suppress", "raises", "catch", "ExitStack"):
        return set()
    return {getattr(kind, "name", "") for kind in call.arguments.positional} or set(ANY_ERROR)


def always_fails(block: Sequence[ast.stmt]) -> bool:
    """Returns whether a block always ends by raising or by exiting with an error status."""
    return is_failure(block[-1]) and not may_end_well(block[:-1])


def is_failure(statement: ast.AST) -> bool:
    """Returns whether a statement raises an error or exits with an error status."""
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


def may_end_well(block: Sequence[ast.stmt]) -> bool:
    """Returns whether a block may return, leave a loop or exit, which discards an error."""
    for node in (each for statement in block for each in ast.walk(statement)):
        match node:
            case ast.Return() | ast.Break() | ast.Continue():
                return True
            case ast.Name(name) | ast.Attribute(attr=name) if name in (*_EXITS, "SystemExit"):
                return True
    return False
