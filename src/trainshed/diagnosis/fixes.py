"""Words a fix for the job that it is given to. Rules write theirs for a training script."""

import re
from dataclasses import dataclass

from trainshed.core.evidence import Evidence

LOAD_FROM_MODEL_DIR = "load it from model_dir, which holds only what is in model.tar.gz"
_TOOLKIT = re.compile(r"sagemaker[-_](training|containers)|SM_TRAINING_ENV")


@dataclass(frozen=True)
class FixVariants:
    """Says how a fix differs for other kinds of job, and for an image without AWS's toolkit."""

    bare_image: str = ""  # the whole fix, where there are no SM_* variables and no source_dir
    reads_channel: bool = False  # it says to read from a channel, which only training has
    edits_requirements: bool = False  # it says to change requirements.txt


NO_VARIANTS = FixVariants()


def fix_for(evidence: Evidence, usual: str, variants: FixVariants) -> str:
    """Chooses between the usual fix and its variants, by the job's kind and image."""
    job = evidence.job
    if variants.reads_channel and job.serves:
        return LOAD_FROM_MODEL_DIR
    if variants.reads_channel and job.input_fix:
        return job.input_fix
    if variants.bare_image and has_bare_image(evidence):
        return variants.bare_image
    if variants.edits_requirements and job.requirements_note:
        return f"{usual}\n{job.requirements_note}"
    return usual


def has_bare_image(evidence: Evidence) -> bool:
    """Says whether the job ran in the user's own image, with no sign of AWS's toolkit."""
    own_image = evidence.local is not None and evidence.local.own_image
    return own_image and not _TOOLKIT.search(evidence.text)


def requirements_fix(in_image: str = "") -> FixVariants:
    """Makes the variants of a fix that says to change requirements.txt."""
    return FixVariants(bare_image=in_image, edits_requirements=True)
