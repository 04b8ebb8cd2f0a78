"""Looks up the modules and dependencies of packages in lists/packages.toml."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec


def with_dependencies(packages: Iterable[str]) -> frozenset[str]:
    """Returns these packages with all their known dependencies, by canonical name."""
    found = set(packages)
    waiting = list(found)
    for package in waiting:
        new = set(_table()["brings"].get(package, "").split()) - found
        found |= new
        waiting += new
    return frozenset(found)


def modules_of(packages: Iterable[str]) -> set[str]:
    """Returns the top-level modules that these packages may provide, in lower case."""
    others = _table()["modules"]
    return {
        module
        for package in packages
        for module in (package.replace("-", "_"), *others.get(package, "").split())
    }


def package_for(module: str) -> str:
    """Returns the package that provides a module, or else the module's own name."""
    named = [
        name for name, modules in _table()["modules"].items() if module.lower() in modules.split()
    ]
    return named[-1] if named else module


@cache
def _table() -> dict[str, dict[str, str]]:
    text = (Path(__file__).with_name("lists") / "packages.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, dict[str, str]])
