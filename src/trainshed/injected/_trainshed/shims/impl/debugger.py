"""smdebug's hooks and their settings. They take what scripts give them, and record nothing."""

import os
from enum import Enum

from ...xgboost_algorithm.reporting import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "Collection",
    "CollectionKeys",
    "Hook",
    "ModeKeys",
    "ReductionConfig",
    "SaveConfig",
    "SaveConfigMode",
    "get_hook",
    "modes",
    "str2bool",
]

_NOTICE = "smdebug's hooks do nothing here: no tensor or scalar is saved, and no rule is evaluated."


class ModeKeys(Enum):
    TRAIN = 1
    EVAL = 2
    PREDICT = 3
    GLOBAL = 4


modes = ModeKeys


class CollectionKeys:
    ALL = "all"
    DEFAULT = "default"
    WEIGHTS = "weights"
    BIASES = "biases"
    GRADIENTS = "gradients"
    LOSSES = "losses"
    METRICS = "metrics"
    SCALARS = "scalars"
    SM_METRICS = "sm_metrics"
    INPUTS = "inputs"
    OUTPUTS = "outputs"
    LAYERS = "layers"
    OPTIMIZER_VARIABLES = "optimizer_variables"
    HYPERPARAMETERS = "hyperparameters"
    PREDICTIONS = "predictions"
    LABELS = "labels"
    TREES = "trees"
    FEATURE_IMPORTANCE = "feature_importance"
    AVERAGE_SHAP = "average_shap"
    FULL_SHAP = "full_shap"


def _ignore(*arguments: object, **options: object) -> None:
    pass


class _Setting:
    """Accepts any of smdebug's settings, and keeps them as attributes."""

    def __init__(self, *arguments: object, **options: object) -> None:
        vars(self).update(options)


class SaveConfig(_Setting):
    """Replaces smdebug's class of this name, and never asks for a step to be saved."""

    def should_save_step(self, *arguments: object) -> bool:
        return False


class SaveConfigMode(_Setting):
    pass


class ReductionConfig(_Setting):
    pass


class Collection(_Setting):
    save_config = SaveConfig()
    include = add = add_tensor = add_module_tensors = add_keras_layer = _ignore


class Hook:
    """Accepts scripts' calls to an smdebug hook, and prints a notice that it saves nothing."""

    def __init__(self, out_dir: "str | None" = None, *arguments: object, **options: object) -> None:
        super().__init__()
        self.out_dir = out_dir
        self.mode = ModeKeys.GLOBAL
        self._collections = {CollectionKeys.ALL: Collection(name=CollectionKeys.ALL)}
        if os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0")) == "0":
            notice(_NOTICE)

    @classmethod
    def create_from_json_file(cls, json_file_path: "str | None" = None) -> "Any":
        return cls()

    hook_from_config = create_from_json_file
    register_module = register_hook = register_loss = register_model = _ignore
    save_scalar = save_tensor = record_tensor_value = add_to_collection = close = _ignore

    def set_mode(self, mode: ModeKeys) -> None:
        self.mode = mode

    def get_collection(self, name: str, create: bool = True) -> Collection:
        return self._collections.setdefault(name, Collection(name=name))

    def get_collections(self) -> "dict[str, Collection]":
        return self._collections

    def should_save_tensor_or_collection(self, *arguments: object) -> bool:
        return False

    def wrap_optimizer(self, optimizer: "Any") -> "Any":
        return optimizer

    def wrap_tape(self, tape: "Any") -> "Any":
        return tape


def get_hook(*arguments: object, **options: object) -> Hook:
    return Hook()


def str2bool(text: object) -> bool:
    truths = dict.fromkeys(("yes", "true", "t", "y", "1"), True)
    truths.update(dict.fromkeys(("no", "false", "f", "n", "0"), False))
    if str(text).lower() not in truths:
        raise ValueError(f"{text!r} is neither true nor false")
    return truths[str(text).lower()]
