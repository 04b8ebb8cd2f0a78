"""What packages provide and bring along, from lists/packages.toml."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec


def with_dependencies(packages: Iterable[str]) -> frozenset[str]:
    """Names are canonical. Of a package that isn't in the table, none are known."""
    found = set(packages)
    waiting = list(found)
    for package in waiting:
        new = set(_table()["brings"].get(package, "").split()) - found
        found |= new
        waiting += new
    return frozenset(found)


def modules_of(packages: Iterable[str]) -> set[str]:
    """In lower case."""
    others = _table()["modules"]
    return {
        module
        for package in packages
        for module in (package.replace("-", "_"), *others.get(package, "").split())
    }


def package_for(module: str) -> str:
    """What to install, as far as we know."""
    named = [
        name for name, modules in _table()["modules"].items() if module.lower() in modules.split()
    ]
    return named[-1] if named else module


@cache
def _table() -> dict[str, dict[str, str]]:
    text = (Path(__file__).with_name("lists") / "packages.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, dict[str, str]])
