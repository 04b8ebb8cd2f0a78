"""The launcher's part: it starts the algorithm, and reports what that refuses as its own words."""

import os
import sys

from ..contract import Contract
from ..steps import StepFailed, Steps, refuse

COMMAND = [sys.executable, "-m", "_trainshed.boosting"]


def launch(contract: Contract, steps: Steps) -> None:
    try:
        steps.run(COMMAND)
    except StepFailed:
        refusal = f"{contract.training['output_dir']}/failure"
        if not os.path.isfile(refusal):
            raise
        with open(refusal, encoding="utf-8") as file:
            raise refuse(file.read()) from None
