"""Stand-ins for the modules of AWS's images that scripts import.

modules.json maps each module to the file here whose `__all__` supplies its names. A module with no
file either only holds other modules, or is imported by AWS's examples and never used. Pre-flight
reads that table too.
"""

import json
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType

from ...hooks import SHIMS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

with open(os.path.join(os.path.dirname(__file__), "modules.json")) as _file:
    _MODULES: "dict[str, str | None]" = json.load(_file)


# Diagnosis knows these errors by their names, and reads the quoted name that starts a message.
class StandInModuleError(ModuleNotFoundError):
    """A stand-in lacks a module that the real package has."""


class StandInAttributeError(AttributeError):
    """A stand-in lacks a name that the real module has."""


class StandInFeatureError(NotImplementedError):
    """A stand-in can't do something that the real package can."""


def lacking(name: str) -> str:
    """Writes the message for a part of a package that its stand-in lacks."""
    package = name.partition(".")[0]
    return (
        f"\"{name}\" isn't in trainshed's stand-in for {package}. "
        "Do without it, or install the real package, which is then used instead."
    )


class _StandIn(ModuleType):
    """A module that imports its submodules on demand, and explains any name that it lacks."""

    def __getattr__(self, name: str) -> "Any":
        if f"{self.__name__}.{name}" in _MODULES:
            return import_module(f"{self.__name__}.{name}")
        raise StandInAttributeError(lacking(f"{self.__name__}.{name}"))


class _Finder:
    """Finds and loads the submodules of stand-in packages."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if not isinstance(sys.modules.get(name.rpartition(".")[0]), _StandIn):
            return None
        if name not in _MODULES:
            raise StandInModuleError(lacking(name))
        return self.spec(name)

    def spec(self, name: str) -> ModuleSpec:
        # As a package, so that `from name import anything` comes back here for its error.
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if _MODULES[module.__name__]:
            ours = import_module(f"{__name__}.{_MODULES[module.__name__]}")
            vars(module).update((name, getattr(ours, name)) for name in ours.__all__)


_FINDER = _Finder()


def provide(package: str) -> None:
    """Turns a package's file in shims/ into its stand-in, or into the real package if found.

    That file calls this, and is imported only when no earlier folder on sys.path has the package.
    """
    # A script may have appended a folder to sys.path, which then comes after ours.
    real = PathFinder.find_spec(package, [folder for folder in sys.path if folder != SHIMS])
    if real and real.loader and real.has_location:
        sys.modules[package] = module_from_spec(real)
        real.loader.exec_module(sys.modules[package])
        return
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)
    module = sys.modules[package]
    module.__class__ = _StandIn
    module.__path__ = []
    module.__package__ = package
    module.__spec__ = _FINDER.spec(package)
    _FINDER.exec_module(module)
