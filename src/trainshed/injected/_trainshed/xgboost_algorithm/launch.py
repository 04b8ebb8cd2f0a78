"""Starts the algorithm from the launcher."""

import json
import os
import sys

from ..launcher.commands import CommandError, CommandRunner, refuse
from ..launcher.training_env import TrainingEnvironment

COMMAND = [sys.executable, "-m", "_trainshed.xgboost_algorithm"]
PROBLEM_FILE = "problem.json"  # in /opt/ml/output: why the algorithm refused the job


def launch(training_env: TrainingEnvironment, runner: CommandRunner) -> None:
    """Runs the algorithm. If it refuses the job, reports its reason as the launcher's own."""
    try:
        runner.run(COMMAND)
    except CommandError:
        refusal = f"{training_env.training['output_dir']}/{PROBLEM_FILE}"
        if not os.path.isfile(refusal):
            raise
        with open(refusal, encoding="utf-8") as file:
            raise refuse(**json.load(file)) from None
