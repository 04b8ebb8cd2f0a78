"""Finds the definition of a job's kind."""

from trainshed.core.spec import JobKind, JobSpec
from trainshed.job_kinds.base import KindDefinition
from trainshed.job_kinds.endpoint_instance import EndpointInstanceKind
from trainshed.job_kinds.processing import ProcessingKind
from trainshed.job_kinds.training.kind import TrainingKind
from trainshed.job_kinds.transform import TransformKind

KINDS: dict[JobKind, KindDefinition] = {
    definition.kind: definition
    for definition in (TrainingKind(), ProcessingKind(), TransformKind(), EndpointInstanceKind())
}


def kind_of(spec: JobSpec) -> KindDefinition:
    """Returns the definition of the job's kind."""
    return KINDS[spec.kind]
