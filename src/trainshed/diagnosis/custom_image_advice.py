"""Explains a missing SM_* variable in an image that lacks AWS's training toolkit."""

import re

from trainshed.core.evidence import Evidence
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.fixes import has_bare_image
from trainshed.diagnosis.helpers import amended

_UNSET = re.compile(r"KeyError: u?'(SM_\w+)'")


def for_its_image(finding: Finding, evidence: Evidence) -> Finding:
    """Blames the image for an unset SM_* variable, if it has no toolkit to set one."""
    unset = _UNSET.search("\n".join(finding.evidence))
    if not (unset and has_bare_image(evidence)):
        return finding
    return amended(
        finding,
        cause=Cause.INPUT_PATH_WRONG,
        summary=f"{unset[1]} isn't set: AWS's training toolkit sets it, and the image has none",
        fix="use the paths themselves: /opt/ml/input/data/NAME and /opt/ml/model\n"
        "or install sagemaker-training in the image, and let it start the script",
    )
