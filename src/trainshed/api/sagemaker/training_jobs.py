from trainshed.api.sagemaker.describe import description, summary
from trainshed.api.sagemaker.listing import page_of_jobs, tags_of
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.errors import not_offered
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.job import Job
from trainshed.core.spec import JobKind
from trainshed.job_kinds.training.spec import to_spec
from trainshed.jobs.warm_pools import pool_status


@operation("CreateTrainingJob")
def create_training_job(request: Request, app: App) -> Reply:
    tags = tags_of(request)
    app.experiments.admit(request.get("ExperimentConfig", {}))
    job = app.jobs.create(
        to_spec(request.params, request.region, owner=request.caller.user), request.params, tags
    )
    return {"TrainingJobArn": job.spec.arn}


@operation("DescribeTrainingJob", for_jobs=True)
def describe_training_job(request: Request, app: App) -> Reply:
    return description(viewer_of(request).job(app.store.jobs.get(request["TrainingJobName"])))


@operation("ListTrainingJobs", for_jobs=True)
def list_training_jobs(request: Request, app: App) -> Reply:
    pool, plan = request.get("WarmPoolStatusEquals"), request.get("TrainingPlanArnEquals")

    def wanted(job: Job) -> bool:
        plan_matches = plan in (None, job.request["ResourceConfig"].get("TrainingPlanArn"))
        return plan_matches and pool in (None, pool_status(job.state))

    page, token = page_of_jobs(request, app.store.jobs, JobKind.TRAINING, wanted)
    return {"TrainingJobSummaries": [summary(job) for job in page], "NextToken": token}


@operation("StopTrainingJob", for_jobs=True)
def stop_training_job(request: Request, app: App) -> Reply:
    app.jobs.stop(request["TrainingJobName"])
    return {}


@operation("DeleteTrainingJob")
def delete_training_job(request: Request, app: App) -> Reply:
    app.jobs.delete(request["TrainingJobName"])
    return {}


@operation("UpdateTrainingJob")
def update_training_job(request: Request, app: App) -> Reply:
    job = app.store.jobs.get(request["TrainingJobName"])
    if others := request.params.keys() - {"TrainingJobName", "ResourceConfig"}:
        raise not_offered(f"updating {min(others)}")
    if "ResourceConfig" in request:
        app.warm_pools.keep_for(job, request["ResourceConfig"]["KeepAlivePeriodInSeconds"])
    return {"TrainingJobArn": job.spec.arn}
