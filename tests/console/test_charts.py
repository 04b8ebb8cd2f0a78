from trainshed.console.pages.tuning import charts_of
from trainshed.controllers.tuning.state import (
    CategoricalRange,
    NumericRange,
    TrainingJobDefinition,
    Trial,
    TuningJob,
)
from trainshed.core.job import Status


def test_definitions_may_give_one_name_different_ranges():
    shared = {"depth": NumericRange(1, 9, "Linear", whole=True)}
    rates = {
        "auto": CategoricalRange(["auto"]),
        "0.1": NumericRange(0.01, 1, "Logarithmic", whole=False),
    }
    tuning_job = TuningJob(
        strategy="Random",
        definitions=[
            TrainingJobDefinition(None, "loss", False, shared | {"rate": r}, {})
            for r in rates.values()
        ],
        budget=2,
        parallel=1,
        seed=0,
        trials=[
            Trial(
                f"trial-{n}",
                n,
                {"depth": "3", "rate": rate},
                "search",
                Status.COMPLETED,
                objective=n,
            )
            for n, rate in enumerate(rates)
        ],
    )
    points = [(chart.title, len(chart.curves[0].points)) for chart in charts_of(tuning_job)]
    assert points == [("loss", 2), ("by depth", 2), ("by rate", 1), ("by rate", 1)]
