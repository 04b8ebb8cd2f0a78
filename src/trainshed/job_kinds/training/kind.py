"""Defines the training job."""

from trainshed.core.job import Job
from trainshed.core.spec import JobKind, JobSpec, S3Location
from trainshed.job_kinds.base import Artifact, Json, KindDefinition, Lineage, RequestContext
from trainshed.job_kinds.training.describe import description
from trainshed.job_kinds.training.spec import to_spec
from trainshed.util.units import GIB

ARCHIVES = ("model.tar.gz", "output.tar.gz")
UNCOMPRESSED_FOLDERS = ("model/", "output/")


class TrainingKind(KindDefinition):
    """Runs a training script or image, and uploads the model that it saves."""

    kind = JobKind.TRAINING
    owns_result_folders = True
    trains = True
    image_argument = "train"

    def to_spec(self, request: Json, context: RequestContext) -> JobSpec:
        return to_spec(request, context.region, owner=context.owner)

    def describe(self, job: Job) -> Json:
        return description(job)

    def result_folders(self, spec: JobSpec) -> list[S3Location]:
        return [spec.output]

    def is_result(self, spec: JobSpec, uri: str) -> bool:
        if not super().is_result(spec, uri):
            return False
        name = uri.removeprefix(str(spec.output / ""))
        return name in ARCHIVES if spec.compress_output else name.startswith(UNCOMPRESSED_FOLDERS)

    def lineage(self, job: Job) -> Lineage:
        spec = job.spec
        outputs = {}
        for folder in spec.synced_folders:
            name = "SageMaker.Checkpoints" if folder.checkpoints else "SageMaker.TensorBoardOutput"
            outputs[name] = Artifact(str(folder.destination))
        return Lineage(
            parameters={
                "SageMaker.ImageUri": spec.image,
                "SageMaker.VolumeSizeInGB": spec.volume_bytes // GIB,
                **spec.hyperparameters,
            },
            inputs={each.name: Artifact(each.address, each.content_type) for each in spec.channels},
            outputs=outputs,
        )
