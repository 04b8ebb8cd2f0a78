from . import debugger
from .debugger import CollectionKeys, ReductionConfig, SaveConfig, SaveConfigMode, modes
from .xgboost_callbacks import EachRound

__all__ = [
    "CollectionKeys",
    "Hook",
    "ReductionConfig",
    "SaveConfig",
    "SaveConfigMode",
    "get_hook",
    "modes",
]


class Hook(debugger.Hook, EachRound):
    pass


def get_hook(*arguments: object, **options: object) -> Hook:
    return Hook()
