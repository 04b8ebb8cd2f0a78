"""Advice for an image without AWS's training toolkit: no SM_* variables, no source_dir."""

import re

from trainshed.diagnosis.findings import amended
from trainshed.model.evidence import Evidence
from trainshed.model.findings import Cause, Finding

_TOOLKIT = re.compile(r"sagemaker[-_](training|containers)|SM_TRAINING_ENV")
_UNSET = re.compile(r"KeyError: u?'(SM_\w+)'")
_REWORDED = {
    r"os\.environ\['SM_MODEL_DIR'\]": "/opt/ml/model",
    r"os\.environ\['SM_CHANNEL_NAME'\]": "/opt/ml/input/data/NAME",
    r"(to|in) (requirements\.txt( in source_dir)?|source_dir or dependencies)": r"\1 the image",
}


def for_its_image(finding: Finding, evidence: Evidence) -> Finding:
    if not (evidence.local and evidence.local.own_image) or _TOOLKIT.search(evidence.text):
        return finding
    if unset := _UNSET.search("\n".join(finding.evidence)):
        return amended(
            finding,
            cause=Cause.INPUT_PATH_WRONG,
            summary=f"{unset[1]} isn't set: AWS's training toolkit sets it, and the image has none",
            fix="use the paths themselves: /opt/ml/input/data/NAME and /opt/ml/model\n"
            "or install sagemaker-training in the image, and let it start the script",
        )
    fix = finding.fix
    for pattern, replacement in _REWORDED.items():
        fix = re.sub(pattern, replacement, fix)
    return amended(finding, fix=fix)
