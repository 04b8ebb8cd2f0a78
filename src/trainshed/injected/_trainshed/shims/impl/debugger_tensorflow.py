from importlib import import_module

from .debugger import CollectionKeys, Hook, ReductionConfig, SaveConfig, SaveConfigMode, modes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "CollectionKeys",
    "EstimatorHook",
    "KerasHook",
    "ReductionConfig",
    "SaveConfig",
    "SaveConfigMode",
    "SessionHook",
    "get_hook",
    "modes",
]

_tensorflow = import_module("tensorflow")
_Callback: "Any" = _tensorflow.keras.callbacks.Callback
_RunHook: "Any" = getattr(_tensorflow.compat, "v1", _tensorflow).train.SessionRunHook


class KerasHook(Hook, _Callback):  # type: ignore[misc]
    pass


class SessionHook(Hook, _RunHook):  # type: ignore[misc]
    pass


EstimatorHook = SessionHook


def get_hook(hook_type: str = "keras", *arguments: object, **options: object) -> Hook:
    return KerasHook() if hook_type == "keras" else SessionHook()
