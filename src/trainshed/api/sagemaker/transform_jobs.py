"""Handles the operations on transform jobs."""

from trainshed.api.sagemaker import any_job
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.spec import JobKind


@operation("CreateTransformJob")
def create_transform_job(request: Request, app: App) -> Reply:
    return any_job.create(JobKind.TRANSFORM, request, app)


@operation("DescribeTransformJob", for_jobs=True)
def describe_transform_job(request: Request, app: App) -> Reply:
    return any_job.describe(JobKind.TRANSFORM, request, app)


@operation("ListTransformJobs", for_jobs=True)
def list_transform_jobs(request: Request, app: App) -> Reply:
    return any_job.list_page(JobKind.TRANSFORM, request, app)


@operation("StopTransformJob", for_jobs=True)
def stop_transform_job(request: Request, app: App) -> Reply:
    return any_job.stop(JobKind.TRANSFORM, request, app)
