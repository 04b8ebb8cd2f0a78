"""Starts the algorithm from the launcher."""

import json
import os
import sys

from ..launcher.commands import StepFailed, Steps, refuse
from ..launcher.training_env import Contract

COMMAND = [sys.executable, "-m", "_trainshed.xgboost_algorithm"]
PROBLEM_FILE = "problem.json"  # in /opt/ml/output: why the algorithm refused the job


def launch(contract: Contract, steps: Steps) -> None:
    """Runs the algorithm. If it refuses the job, reports its reason as the launcher's own."""
    try:
        steps.run(COMMAND)
    except StepFailed:
        refusal = f"{contract.training['output_dir']}/{PROBLEM_FILE}"
        if not os.path.isfile(refusal):
            raise
        with open(refusal, encoding="utf-8") as file:
            raise refuse(**json.load(file)) from None
