"""Carries out the operations that work alike for training, processing and transform jobs."""

from trainshed.api.sagemaker.listing import page_of_jobs, resource_request
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.spec import JobKind
from trainshed.job_kinds.registry import KINDS


def create(kind: JobKind, request: Request, app: App) -> Reply:
    """Starts the job that the request describes."""
    job = app.job_creator.create(kind, resource_request(request))
    return {f"{kind.title()}JobArn": job.spec.arn}


def describe(kind: JobKind, request: Request, app: App) -> Reply:
    """Describes the job as the caller may see it."""
    job = app.store.jobs.get(_job_id(kind, request))
    return KINDS[kind].describe(viewer_of(request).job(job))


def list_page(kind: JobKind, request: Request, app: App) -> Reply:
    """Lists one page of jobs. The protocol drops the members that a summary doesn't have."""
    page, token = page_of_jobs(request, app.store.jobs, kind)
    summaries = [KINDS[kind].describe(job) for job in page]
    return {f"{kind.title()}JobSummaries": summaries, "NextToken": token}


def stop(kind: JobKind, request: Request, app: App) -> Reply:
    """Begins to stop the job."""
    app.jobs.stop(_job_id(kind, request))
    return {}


def delete(kind: JobKind, request: Request, app: App) -> Reply:
    """Deletes a job that has ended."""
    app.jobs.delete(_job_id(kind, request))
    return {}


def _job_id(kind: JobKind, request: Request) -> str:
    return kind.key(request[f"{kind.title()}JobName"])
