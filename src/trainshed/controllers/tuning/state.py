"""What a tuning job is to search, and what has come of it so far."""

import math
from typing import Any, Literal

import msgspec
from msgspec import Struct

from trainshed.core.errors import Problem
from trainshed.store.resources import Resource

Scale = Literal["Linear", "Logarithmic", "ReverseLogarithmic"]


class NumericRange(Struct, frozen=True, tag="numbers"):
    low: float
    high: float
    scale: Scale
    whole: bool


class CategoricalRange(Struct, frozen=True, tag="choices"):
    values: list[str]


class TrainingJobDefinition(Struct, frozen=True):
    name: str | None
    metric: str
    maximize: bool
    ranges: dict[str, NumericRange | CategoricalRange]
    request: dict[str, Any]  # CreateTrainingJob's, short of what is tuned

    def grid_size(self) -> float:
        """Infinite unless every range is of choices."""
        return math.prod(
            len(r.values) if isinstance(r, CategoricalRange) else math.inf
            for r in self.ranges.values()
        )


class Trial(Struct):
    name: str
    definition: int
    values: dict[str, str]
    tuning: str  # the job that ran it, which may be a parent
    status: str = "InProgress"
    objective: float | None = None
    cause: str | None = None  # why it has no objective
    reason: str | None = None
    created: float | None = None
    started: float | None = None
    ended: float | None = None
    problem: Problem | None = None  # `reason` as data, which outlasts the trial's job

    @property
    def running(self) -> bool:
        return self.status in ("InProgress", "Stopping")

    @property
    def objective_status(self) -> str:
        return "Pending" if self.running else "Failed" if self.objective is None else "Succeeded"


class TuningJob(Struct, kw_only=True):
    strategy: str
    definitions: list[TrainingJobDefinition]
    budget: int
    parallel: int
    seed: int
    stops_early: bool = False
    resources: tuple[int, int | None] = (1, None)  # Hyperband's least and most reports
    max_seconds: int | None = None
    target: float | None = None
    patience: int | None = None  # trials that don't improve
    inherited: list[Trial] = []
    counts_inherited: bool = False  # towards the overall best
    trials: list[Trial] = []
    ending: str | None = None  # the status that it will have once no trial runs

    @classmethod
    def of(cls, tuning: Resource) -> "TuningJob":
        return msgspec.convert(tuning.state, cls)

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        """Those that have ended with an objective, the best first."""
        sign = -1 if self.definitions[0].maximize else 1
        scored = (trial for trial in trials if trial.objective_status == "Succeeded")
        return sorted(scored, key=lambda trial: sign * (trial.objective or 0))

    def not_improving(self) -> int:
        """How many trials have succeeded since the best one."""
        ends = [trial.ended or 0 for trial in self.ranked(self.trials)]
        return sum(ended > ends[0] for ended in ends)
