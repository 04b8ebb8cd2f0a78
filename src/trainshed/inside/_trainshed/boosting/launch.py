"""The launcher's part: it starts the algorithm, and reports what that refuses as its own words."""

import json
import os
import sys

from ..contract import Contract
from ..steps import StepFailed, Steps, refuse

COMMAND = [sys.executable, "-m", "_trainshed.boosting"]
PROBLEM_FILE = "problem.json"  # in /opt/ml/output: why the algorithm refused the job


def launch(contract: Contract, steps: Steps) -> None:
    try:
        steps.run(COMMAND)
    except StepFailed:
        refusal = f"{contract.training['output_dir']}/{PROBLEM_FILE}"
        if not os.path.isfile(refusal):
            raise
        with open(refusal, encoding="utf-8") as file:
            raise refuse(**json.load(file)) from None
