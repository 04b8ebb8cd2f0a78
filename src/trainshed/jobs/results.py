"""What a job has left in S3."""

from collections.abc import Iterator

from trainshed.model.job import Job
from trainshed.store.object_types import ObjectFile
from trainshed.store.objects import ObjectStore


def results_of(job: Job, objects: ObjectStore) -> Iterator[ObjectFile]:
    for folder in job.spec.result_folders:
        yield from objects.files(folder.bucket, (folder / "").key)
