"""A callback for any XGBoost: a function until 1.3, and a subclass since."""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_Base: "Any" = getattr(import_module("xgboost.callback"), "TrainingCallback", object)


class EachRound(_Base):  # type: ignore[misc]
    """Calls `after_round` after each boosting round, through either callback interface."""

    def after_round(self, booster: "Any") -> None:
        pass

    def after_iteration(self, model: "Any", epoch: int, evals_log: "Any") -> bool:
        self.after_round(model)
        return False

    def __call__(self, env: "Any") -> None:
        self.after_round(env.model)
