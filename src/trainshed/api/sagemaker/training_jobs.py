from itertools import islice
from typing import Literal

from trainshed.api.sagemaker.describe import description, summary
from trainshed.api.sagemaker.registry import operation
from trainshed.api.sagemaker.translate import to_spec
from trainshed.api.tokens import from_token, to_token
from trainshed.aws.errors import not_offered
from trainshed.aws.service import Reply, Request
from trainshed.jobs.engine import Jobs
from trainshed.jobs.pools import pool_status
from trainshed.store.jobs import JobQuery

DEFAULT_PAGE = 10
_SORT_KEYS: dict[str, Literal["created", "name", "status"]] = {
    "CreationTime": "created",
    "Name": "name",
    "Status": "status",
}


@operation("CreateTrainingJob")
def create_training_job(request: Request, jobs: Jobs) -> Reply:
    tags = {tag["Key"]: tag["Value"] for tag in request.get("Tags", [])}
    job = jobs.create(
        to_spec(request.params, request.region, owner=request.caller.user), request.params, tags
    )
    return {"TrainingJobArn": job.spec.arn}


@operation("DescribeTrainingJob", for_jobs=True)
def describe_training_job(request: Request, jobs: Jobs) -> Reply:
    return description(jobs.records.get(request["TrainingJobName"]))


@operation("ListTrainingJobs", for_jobs=True)
def list_training_jobs(request: Request, jobs: Jobs) -> Reply:
    def seconds(name: str) -> float | None:
        return request[name].timestamp() if name in request else None

    query = JobQuery(
        status=request.get("StatusEquals"),
        name_contains=request.get("NameContains"),
        created_after=seconds("CreationTimeAfter"),
        created_before=seconds("CreationTimeBefore"),
        modified_after=seconds("LastModifiedTimeAfter"),
        modified_before=seconds("LastModifiedTimeBefore"),
        sort_by=_SORT_KEYS[request.get("SortBy", "CreationTime")],
        # The model's text says ascending, but AWS lists the newest first.
        descending=request.get("SortOrder", "Ascending" if "SortBy" in request else "")
        != "Ascending",
    )
    pool, plan = request.get("WarmPoolStatusEquals"), request.get("TrainingPlanArnEquals")
    matching = (
        job
        for job in jobs.records.scan(
            query, from_token(request.get("NextToken"), tuple[str | int, int])
        )
        if pool in (None, pool_status(job.state))
        and plan in (None, job.request["ResourceConfig"].get("TrainingPlanArn"))
    )
    page = list(islice(matching, request.get("MaxResults", DEFAULT_PAGE)))
    return {
        "TrainingJobSummaries": [summary(job) for job in page],
        "NextToken": to_token(query.position(page[-1])) if next(matching, None) else None,
    }


@operation("StopTrainingJob", for_jobs=True)
def stop_training_job(request: Request, jobs: Jobs) -> Reply:
    jobs.stop(request["TrainingJobName"])
    return {}


@operation("DeleteTrainingJob")
def delete_training_job(request: Request, jobs: Jobs) -> Reply:
    jobs.delete(request["TrainingJobName"])
    return {}


@operation("UpdateTrainingJob")
def update_training_job(request: Request, jobs: Jobs) -> Reply:
    job = jobs.records.get(request["TrainingJobName"])
    if others := request.params.keys() - {"TrainingJobName", "ResourceConfig"}:
        raise not_offered(f"updating {min(others)}")
    if "ResourceConfig" in request:
        jobs.services.pools.keep_for(job, request["ResourceConfig"]["KeepAlivePeriodInSeconds"])
    return {"TrainingJobArn": job.spec.arn}
