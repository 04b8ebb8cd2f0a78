"""Tuning jobs through boto3."""

from support.jobs import ENDED, merged, unique
from support.server import wait_for

PRELUDE = "globals().update(json.loads(os.environ['SM_HPS']))\n"


def between(name, low, high, scale="Auto"):
    return {"Name": name, "MinValue": str(low), "MaxValue": str(high), "ScalingType": scale}


class Tuning:
    """Its script has each hyperparameter as a variable, and prints `loss=...`."""

    def __init__(self, trainer, script, budget, ranges=None, parallel=2, warm=None, **config):
        self.trainer, self.name = trainer, unique("tuning")
        definition = trainer.request(PRELUDE + script)
        del definition["TrainingJobName"]
        definition["StaticHyperParameters"] = definition.pop("HyperParameters")
        definition["AlgorithmSpecification"]["MetricDefinitions"] = [
            {"Name": "loss", "Regex": r"loss=(\S+)"}
        ]
        usual = {
            "Strategy": "Random",
            "RandomSeed": 1,
            "HyperParameterTuningJobObjective": {"Type": "Minimize", "MetricName": "loss"},
            "ResourceLimits": {
                "MaxNumberOfTrainingJobs": budget,
                "MaxParallelTrainingJobs": parallel,
            },
            "ParameterRanges": ranges or {"ContinuousParameterRanges": [between("x", 0, 1)]},
        }
        self.named = {"HyperParameterTuningJobName": self.name}
        trainer.sagemaker.create_hyper_parameter_tuning_job(
            **self.named,
            HyperParameterTuningJobConfig=merged(usual, config),
            TrainingJobDefinition=definition,
            **({"WarmStartConfig": warm} if warm else {}),
        )

    def describe(self):
        return self.trainer.sagemaker.describe_hyper_parameter_tuning_job(**self.named)

    def wait(self, status="Completed"):
        wait_for(lambda: self.describe()["HyperParameterTuningJobStatus"] in ENDED, 600)
        assert self.describe()["HyperParameterTuningJobStatus"] == status, self.describe()
        return self

    def trials(self):
        """The oldest first."""
        pages = self.trainer.sagemaker.get_paginator(
            "list_training_jobs_for_hyper_parameter_tuning_job"
        )
        return list(pages.paginate(**self.named, SortBy="Name").search("TrainingJobSummaries"))

    def values(self, name):
        return [trial["TunedHyperParameters"][name] for trial in self.trials()]
