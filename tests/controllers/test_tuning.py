import json
import statistics
from inspect import cleandoc

import pytest
from support.jobs import Job, Trainer, refusal
from support.server import wait_for
from support.tuning import Tuning, between

from trainshed.controllers.tuning.search import Search
from trainshed.controllers.tuning.state import (
    CategoricalRange,
    NumericRange,
    TrainingJobDefinition,
    Trial,
    TuningJob,
)
from trainshed.core.job import Status

LOSS = "print(f'loss={x}')"


def objective(summary):
    return summary["FinalHyperParameterTuningJobObjectiveMetric"]["Value"]


def choices(**ranges):
    return {
        "CategoricalParameterRanges": [
            {"Name": n, "Values": list(map(str, v))} for n, v in ranges.items()
        ]
    }


def test_a_search_survives_a_restart_and_warms_the_next(new_server):
    server = new_server()
    trainer = Trainer(server)
    first = Tuning(trainer, LOSS, 5, Strategy="Bayesian")
    wait_for(lambda: first.describe()["TrainingJobStatusCounters"]["Completed"] >= 1)
    server.kill()
    server.start()
    values = list(map(float, first.wait().values("x")))
    best = first.describe()["BestTrainingJob"]
    assert len(set(values)) == 5 and objective(best) == min(values)
    assert len(trainer.sagemaker.list_training_jobs()["TrainingJobSummaries"]) == 5
    assert Job(trainer, best["TrainingJobName"]).describe()["TuningJobArn"].endswith(first.name)
    warm = {
        "ParentHyperParameterTuningJobs": [first.named],
        "WarmStartType": "IdenticalDataAndAlgorithm",
    }
    second = Tuning(trainer, "print(f'loss={x + 1}')", 1, warm=warm).wait().describe()
    assert second["OverallBestTrainingJob"]["TrainingJobName"] == best["TrainingJobName"]
    assert best["TrainingJobName"] in server.cli("show", first.name).stdout
    assert len(server.cli("logs", first.name).stdout.splitlines()) == 5
    assert [each["kind"] for each in json.loads(server.cli("ls", first.name, "--json").stdout)][
        -1
    ] == "tuning"


def test_a_grid_tries_each_point_once(trainer):
    tuning = Tuning(
        trainer, "print(f'loss={x * y}')", 9, choices(x=[1, 2], y=[3, 5]), Strategy="Grid"
    )
    assert sorted(map(objective, tuning.wait().trials())) == [3, 5, 6, 10]


def test_early_stopping_ends_a_trial_that_is_behind(trainer):
    script = cleandoc("""
        late = int(os.environ['TRAINING_JOB_NAME'].split('-')[-2]) > 3
        print(f'loss={9 if late else x}')
        if late: sleep_forever()
    """)
    tuning = Tuning(trainer, script, 4, parallel=1, TrainingJobEarlyStoppingType="Auto").wait()
    assert [each["TrainingJobStatus"] for each in tuning.trials()] == ["Completed"] * 3 + [
        "Stopped"
    ]


@pytest.mark.parametrize(
    ("script", "says"),
    [("__import__('no' + 'such')", "missing-module"), ("print('done')", "matches the objective")],
)
def test_trials_that_keep_failing_alike_end_the_search(trainer, script, says):
    tuning = Tuning(trainer, script, 50).wait("Failed")
    assert says in tuning.describe()["FailureReason"] and len(tuning.trials()) <= 5
    assert says in trainer.server.cli("explain", tuning.name).stdout


def test_a_stop_ends_its_trials_and_a_target_ends_the_search(trainer):
    tuning = Tuning(trainer, "sleep_forever()", 9)
    wait_for(lambda: len(tuning.trials()) == 2)
    trainer.server.cli("stop", tuning.name)
    assert [each["TrainingJobStatus"] for each in tuning.wait("Stopped").trials()] == [
        "Stopped"
    ] * 2
    trainer.server.cli("rm", tuning.name)
    assert "ResourceNotFound" in refusal(tuning.describe)
    reaching = Tuning(
        trainer, LOSS, 9, parallel=1, TuningJobCompletionCriteria={"TargetObjectiveMetricValue": 1}
    )
    assert len(reaching.wait().trials()) == 1


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"Strategy": "Grid"}, "only categorical"),
        (
            {"Strategy": "Grid", "ranges": choices(**dict.fromkeys("abcdefghijklmn", range(30)))},
            "Use Random",
        ),
        ({"HyperParameterTuningJobObjective": {"MetricName": "other"}}, "which has: loss"),
        ({"ranges": {"ContinuousParameterRanges": [between("x", 0, 1, "Logarithmic")]}}, "above 0"),
        ({"ranges": {"IntegerParameterRanges": [between("x", 0.5, 1)]}}, "whole numbers"),
        ({"ranges": choices(sagemaker_program=[1])}, "more than once"),
    ],
)
def test_a_search_that_cannot_work_is_refused(trainer, options, says):
    assert says in refusal(Tuning, trainer, LOSS, 2, **options)


def simulate(strategy, ranges, curve, budget, **options):
    definitions = [TrainingJobDefinition(None, "loss", False, ranges, {})]
    tuning_job = TuningJob(
        strategy=strategy, definitions=definitions, budget=budget, parallel=1, seed=0, **options
    )
    search, spent = Search(tuning_job, 0), 0
    for number in range(budget):
        tuning_job.trials.append(
            trial := Trial(str(number), 0, search.propose(tuning_job.trials), "t")
        )
        reports, whole = [], curve(trial.values)
        while len(reports) < len(whole) and not search.observe(trial, reports):
            reports.append(whole[len(reports)])
        trial.status = Status.COMPLETED if reports == whole else Status.STOPPED
        trial.objective, spent = reports[-1], spent + len(reports)
        search.observe(trial, reports)
    return tuning_job, spent


def test_each_scale_spreads_its_values_as_it_says():
    ranges = {
        "linear": NumericRange(0, 1, "Linear", False),
        "log": NumericRange(1e-6, 1, "Logarithmic", False),
        "reverse": NumericRange(0, 0.999999, "ReverseLogarithmic", False),
        "whole": NumericRange(1, 10_000, "Logarithmic", True),
        "choice": CategoricalRange(['"a"', "b"]),
    }
    trials = simulate("Random", ranges, lambda values: [0], 200)[0].trials
    middle = {
        name: statistics.median(float(t.values[name]) for t in trials) for name in list(ranges)[:4]
    }
    assert 0.35 < middle["linear"] < 0.65 and middle["log"] < 0.02 and middle["reverse"] > 0.98
    assert 20 < middle["whole"] < 400 and all(t.values["whole"].isdigit() for t in trials)
    assert {t.values["choice"] for t in trials} == {'"a"', "b"}


def test_hyperband_spends_little_on_bad_trials():
    def curve(values):
        return [float(values["x"]) + 1 / step for step in range(1, 28)]

    ranges = {"x": NumericRange(0, 1, "Linear", False)}
    tuning_job, spent = simulate("Hyperband", ranges, curve, 40, resources=(1, 27))
    assert spent < 0.75 * 40 * 27 and tuning_job.ranked(tuning_job.trials)[0].objective < 0.15
