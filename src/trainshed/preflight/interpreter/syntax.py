"""Parses source that is meant for a Python that may be older or newer than ours."""

import ast
import re
import sys
import warnings

from trainshed.core.runtime import InstalledPackages

_FILE = "<job>"
_OURS = sys.version_info[:2]
# What later Pythons allow: any f-string or t-string, type parameters, `except A, B`, `lazy import`.
_NEWER = re.compile(
    r"""(?i:\b(r?[ft]|[ft]r))["']|^\s*(type \w+|lazy )|\b(def|class) \w+\["""
    r"|\bexcept\b.*,|[\[{(]\*",
    re.MULTILINE,
)
# What earlier ones allow: `async` as a name, a comma after a generator, and a name in brackets.
_OLDER = re.compile(r"\b(async|await)\b|\bfor\b.*,\s*\)|\(\w+\)\s*=|__debug__", re.DOTALL)
_NEARBY_LINES = 3

warnings.filterwarnings("ignore", module=_FILE)


class Unreadable(Exception):
    """Raised for source that we can't parse, though it may be valid where it will run."""


def parse(source: bytes, lines: list[str], installed: InstalledPackages | None) -> ast.Module:
    """Parses a file. It raises SyntaxError only if the job's own Python would."""
    theirs = installed.python if installed else None
    try:
        tree = _parse_as(source, min(theirs or _OURS, _OURS))
        compile(tree, _FILE, "exec", dont_inherit=True)  # finds `return` outside a function, etc.
    except (RecursionError, MemoryError):
        raise Unreadable("it is nested too deeply") from None
    except ValueError as error:  # NUL bytes, as in a file saved as UTF-16
        raise SyntaxError(f"{error}; save it as UTF-8") from None
    except SyntaxError as error:
        refused = installed and installed.refuses_syntax(source)
        if refused or (refused is None and not _may_be_valid(error, lines, theirs)):
            raise
        ours = ".".join(map(str, _OURS))
        raise Unreadable(f"line {error.lineno} isn't valid in Python {ours}") from None
    return tree


def _parse_as(source: bytes, version: tuple[int, int]) -> ast.Module:
    try:
        return ast.parse(source, _FILE, feature_version=version)
    except SyntaxError as error:
        if "Parenthesized context managers" not in error.msg:  # said of valid code too
            raise
    return ast.parse(source, _FILE)


def _may_be_valid(error: SyntaxError, lines: list[str], theirs: tuple[int, int] | None) -> bool:
    """Returns whether the job's version of Python might accept what ours refuses."""
    if "only supported in Python" in error.msg:
        return False
    first = error.lineno or 1
    nearby = "\n".join(lines[max(first - 1 - _NEARBY_LINES, 0) : (error.end_lineno or first) + 1])
    newer = (theirs is None or theirs > _OURS) and (
        "f-string" in error.msg or _NEWER.search(nearby)
    )
    older = (theirs is None or theirs < (3, 8)) and _OLDER.search(nearby)
    return bool(newer or older) or (theirs is None and "Missing parentheses" in error.msg)
