"""Bayesian against Random at one budget, as real tuning jobs, on Branin's function."""

import statistics

from support.jobs import Trainer
from support.tuning import Tuning, between

from benchmarks.common import report, running_server

BUDGET = 30
SEEDS = 7
LOWEST = 0.397887
BRANIN = """
from math import cos, pi
valley = (y - 5.1 * x**2 / (4 * pi**2) + 5 * x / pi - 6) ** 2
print(f"loss={valley + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10}")
"""
RANGES = {"ContinuousParameterRanges": [between("x", -5, 10), between("y", 0, 15)]}


def measure() -> None:
    with running_server() as server:
        trainer = Trainer(server)
        ours, peer = (
            [regret(trainer, strategy, seed) for seed in range(SEEDS)]
            for strategy in ("Bayesian", "Random")
        )
    what = f"Bayesian's best above the minimum, {BUDGET} trials, {SEEDS} seeds"
    report(what, statistics.median(ours), statistics.median(peer), "Random", "")
    report(
        "  seeds on which it is the better",
        sum(a < b for a, b in zip(ours, peer, strict=True)),
        SEEDS,
        "all",
        "",
    )


def regret(trainer: Trainer, strategy: str, seed: int) -> float:
    tuning = Tuning(trainer, BRANIN, BUDGET, RANGES, Strategy=strategy, RandomSeed=seed).wait()
    best = tuning.describe()["BestTrainingJob"]
    return best["FinalHyperParameterTuningJobObjectiveMetric"]["Value"] - LOWEST
