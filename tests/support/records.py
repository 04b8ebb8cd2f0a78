"""Builds job records in memory, for tests of code that does no I/O."""

from trainshed.core.job import Attempt, Credentials, Job, JobState, Status
from trainshed.core.spec import Host, JobSpec, S3Location, TrainingDetails


def job_record(status=Status.IN_PROGRESS, attempt=None, retries=0, **settings):
    """Returns a training job with two hosts, created at time 0. `settings` change its spec."""
    usual = {
        "aws_name": "job",
        "details": TrainingDetails(),
        "arn": "arn:aws:sagemaker:us-east-1:123456789012:training-job/job",
        "region": "us-east-1",
        "role_arn": "arn:aws:iam::123456789012:role/Trainer",
        "image": "pytorch-training:2.8.0-gpu-py312",
        "hosts": [Host("algo-1", "ml.g5.xlarge"), Host("algo-2", "ml.g5.xlarge")],
        "volume_bytes": 2**30,
        "output": S3Location("bucket", "out"),
        "max_run_seconds": 60,
    }
    state = JobState(0, 0, status, attempt=attempt or Attempt(), retries=retries)
    return Job(1, JobSpec(**usual | settings), {}, Credentials("access", "secret"), state)
