"""Handles the operations on processing jobs."""

from trainshed.api.sagemaker import any_job
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.spec import JobKind


@operation("CreateProcessingJob")
def create_processing_job(request: Request, app: App) -> Reply:
    return any_job.create(JobKind.PROCESSING, request, app)


@operation("DescribeProcessingJob", for_jobs=True)
def describe_processing_job(request: Request, app: App) -> Reply:
    return any_job.describe(JobKind.PROCESSING, request, app)


@operation("ListProcessingJobs", for_jobs=True)
def list_processing_jobs(request: Request, app: App) -> Reply:
    return any_job.list_page(JobKind.PROCESSING, request, app)


@operation("StopProcessingJob", for_jobs=True)
def stop_processing_job(request: Request, app: App) -> Reply:
    return any_job.stop(JobKind.PROCESSING, request, app)


@operation("DeleteProcessingJob")
def delete_processing_job(request: Request, app: App) -> Reply:
    return any_job.delete(JobKind.PROCESSING, request, app)
