"""Handles the operations on training jobs."""

from trainshed.api.sagemaker import any_job
from trainshed.api.sagemaker.listing import page_of_jobs
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.errors import not_offered
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.job import Job
from trainshed.core.spec import JobKind
from trainshed.job_kinds.training.describe import summary


@operation("CreateTrainingJob")
def create_training_job(request: Request, app: App) -> Reply:
    return any_job.create(JobKind.TRAINING, request, app)


@operation("DescribeTrainingJob", for_jobs=True)
def describe_training_job(request: Request, app: App) -> Reply:
    return any_job.describe(JobKind.TRAINING, request, app)


@operation("ListTrainingJobs", for_jobs=True)
def list_training_jobs(request: Request, app: App) -> Reply:
    pool, plan = request.get("WarmPoolStatusEquals"), request.get("TrainingPlanArnEquals")

    def wanted(job: Job) -> bool:
        plan_matches = plan in (None, job.request["ResourceConfig"].get("TrainingPlanArn"))
        return plan_matches and pool in (None, job.state.pool_status)

    page, token = page_of_jobs(request, app.store.jobs, JobKind.TRAINING, wanted)
    return {"TrainingJobSummaries": [summary(job) for job in page], "NextToken": token}


@operation("StopTrainingJob", for_jobs=True)
def stop_training_job(request: Request, app: App) -> Reply:
    return any_job.stop(JobKind.TRAINING, request, app)


@operation("DeleteTrainingJob")
def delete_training_job(request: Request, app: App) -> Reply:
    return any_job.delete(JobKind.TRAINING, request, app)


@operation("UpdateTrainingJob")
def update_training_job(request: Request, app: App) -> Reply:
    job = app.store.jobs.get(request["TrainingJobName"])
    if others := request.params.keys() - {"TrainingJobName", "ResourceConfig"}:
        raise not_offered(f"updating {min(others)}")
    if "ResourceConfig" in request:
        app.warm_pools.keep_for(job, request["ResourceConfig"]["KeepAlivePeriodInSeconds"])
    return {"TrainingJobArn": job.spec.arn}
