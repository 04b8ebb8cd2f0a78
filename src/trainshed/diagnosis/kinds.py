"""Advice that is written for training, put right for jobs of other kinds."""

import re
from typing import NamedTuple

from trainshed.diagnosis.findings import amended
from trainshed.model.findings import Cause, Confidence, Finding
from trainshed.model.spec import JobSpec, Kind

_UNDER_MAIN = (
    'put the training code under `if __name__ == "__main__":`, since serving imports the script'
)
_IN_MODEL = "load it from model_dir, which holds only what is in model.tar.gz"


class _Sign(NamedTuple):
    pattern: str
    cause: Cause
    summary: str  # may quote the match's groups
    fix: str


_WHILE_SERVING = (
    _Sign(
        r"No model_fn.*?(?=\.?$)",
        Cause.ENTRY_POINT_INVALID,
        r"\g<0>",
        "define model_fn(model_dir) at the script's top level, where importing it finds it",
    ),
    _Sign(
        r"KeyError: '(SM_\w+)'",
        Cause.ENTRY_POINT_INVALID,
        r"the script reads \1, which only a training job has",
        _UNDER_MAIN,
    ),
    _Sign(
        r"error: (the following arguments are required|unrecognized arguments)",
        Cause.ENTRY_POINT_INVALID,
        "the script parses arguments when it is imported",
        _UNDER_MAIN,
    ),
    _Sign(
        r"Unknown task ([^,\s]+)",
        Cause.BAD_ARGUMENTS,
        r"transformers has no task named \1",
        "set HF_TASK to one of those that the log lists",
    ),
)


def for_its_kind(finding: Finding, spec: JobSpec) -> Finding:
    if spec.kind is Kind.TRAINING:
        return finding
    text = "\n".join([*finding.evidence, finding.summary])
    for sign in _WHILE_SERVING if spec.serving else ():
        if said := re.search(sign.pattern, text, re.MULTILINE):
            summary, sure = said.expand(sign.summary), Confidence.CERTAIN
            return amended(
                finding, cause=sign.cause, summary=summary, fix=sign.fix, confidence=sure
            )
    if spec.serving and finding.cause is Cause.CHECKPOINT_MISSING:
        summary, wrong = "the model's archive lacks a file that is loaded", Cause.INPUT_PATH_WRONG
        fix = finding.fix if finding.fix.endswith("which exists") else _IN_MODEL
        return amended(finding, cause=wrong, summary=summary, fix=fix)
    if spec.serving and finding.cause is Cause.CHECKPOINT_INCOMPATIBLE:
        fix = "serve it with the framework version, and the class, that saved it"
        return amended(finding, summary="the model's files can't be loaded", fix=fix)
    if "SM_CHANNEL" in finding.fix or "in fit(" in finding.fix:
        places = ", ".join(filter(None, (channel.path for channel in spec.channels))) or "none"
        fix = f"read from an input's destination; this job's are: {places}"
        return amended(finding, fix=_IN_MODEL if spec.serving else fix)
    if spec.kind is Kind.PROCESSING and "requirements.txt" in finding.fix:
        return amended(finding, fix=f"{finding.fix}\nonly a FrameworkProcessor has a source_dir")
    return finding
