"""Advice that is written for training, put right for jobs of other kinds."""

import re

from trainshed.diagnosis.findings import amended
from trainshed.model.findings import Cause, Finding
from trainshed.model.spec import JobSpec, Kind

_NO_MODEL_FN = re.compile(r"No model_fn.*")


def for_its_kind(finding: Finding, spec: JobSpec) -> Finding:
    if spec.serving and (said := _NO_MODEL_FN.search("\n".join(finding.evidence))):
        fix = "define model_fn(model_dir) at the script's top level, where importing it finds it"
        return amended(
            finding, cause=Cause.ENTRY_POINT_INVALID, summary=said[0].rstrip("."), fix=fix
        )
    if spec.kind is Kind.TRAINING:
        return finding
    if "SM_CHANNEL" in finding.fix or "in fit(" in finding.fix:
        places = ", ".join(filter(None, (channel.path for channel in spec.channels))) or "none"
        fix = f"read from an input's destination; this job's are: {places}"
        in_model = "load it from model_dir, which holds only what is in model.tar.gz"
        return amended(finding, fix=in_model if spec.serving else fix)
    if spec.kind is Kind.PROCESSING and "requirements.txt" in finding.fix:
        return amended(finding, fix=f"{finding.fix}\nonly a FrameworkProcessor has a source_dir")
    return finding
