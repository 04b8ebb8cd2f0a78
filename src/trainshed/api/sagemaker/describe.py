"""A job's record in the shapes that clients read."""

import time
from datetime import UTC, datetime
from typing import Any

from trainshed.aws_protocol.service import Reply
from trainshed.core.job import Job
from trainshed.job_kinds.requests import job_arn
from trainshed.job_kinds.training.debugger_rules import rule_statuses
from trainshed.jobs.warm_pools import pool_status
from trainshed.store.resources import Resource
from trainshed.util.units import GIB

TUNING_ARN = "hyper-parameter-tuning-job"
_NOT_ECHOED = ("Tags", "SessionChainingConfig")


def summary(job: Job) -> Reply:
    state = job.state
    return {
        "TrainingJobName": job.spec.name,
        "TrainingJobArn": job.spec.arn,
        "TrainingJobStatus": str(state.status),
        "SecondaryStatus": str(state.secondary_status),
        "CreationTime": moment(state.created),
        "LastModifiedTime": moment(state.modified),
        "TrainingEndTime": moment(state.ended),
        "WarmPoolStatus": _warm_pool(job),
    }


def status_of(job: Job) -> Reply:
    """Of a processing or transform job, whose members are named alike."""
    spec, state, kind = job.spec, job.state, job.spec.kind.title()
    return {
        f"{kind}JobName": spec.aws_name,
        f"{kind}JobArn": spec.arn,
        f"{kind}JobStatus": str(state.status),
        f"{kind}StartTime": moment(state.started),
        f"{kind}EndTime": moment(state.ended),
        "CreationTime": moment(state.created),
        "LastModifiedTime": moment(state.modified),
        "FailureReason": state.failure_reason,
    }


def description(job: Job) -> Reply:
    """The SDKs read several fields without checking that they are there, so defaults are filled."""
    spec, state = job.spec, job.state
    request = {name: value for name, value in job.request.items() if name not in _NOT_ECHOED}
    resources = {"VolumeSizeInGB": spec.volume_bytes // GIB} | request["ResourceConfig"]
    if state.warm_pool:
        resources["KeepAlivePeriodInSeconds"] = state.warm_pool.keep_alive_seconds
    metrics = [{"Name": each.name, "Regex": each.regex} for each in spec.metrics]
    return {
        "EnableNetworkIsolation": False,
        "EnableInterContainerTrafficEncryption": False,
        "EnableManagedSpotTraining": False,
        **request,
        # Built-in XGBoost has some that the request doesn't.
        "AlgorithmSpecification": {"MetricDefinitions": metrics or None}
        | request["AlgorithmSpecification"],
        **summary(job),
        **rule_statuses(request, moment(state.created)),
        "ResourceConfig": {"InstanceCount": int("InstanceType" in resources)} | resources,
        "OutputDataConfig": {"KmsKeyId": "", "CompressionType": "GZIP"}
        | request["OutputDataConfig"],
        "StoppingCondition": {"MaxRuntimeInSeconds": spec.max_run_seconds}
        | request.get("StoppingCondition", {}),
        "ModelArtifacts": {"S3ModelArtifacts": str(spec.model_location)},
        "TuningJobArn": spec.parent
        and job_arn(spec.region, spec.parent.partition(".")[0], TUNING_ARN),
        "FailureReason": state.failure_reason,
        "TrainingStartTime": moment(state.started),
        "TrainingTimeInSeconds": _training_seconds(job),
        "BillableTimeInSeconds": _training_seconds(job) if state.ended else None,
        "ProfilingStatus": "Disabled",
        "SecondaryStatusTransitions": [
            {
                "Status": str(transition.secondary_status),
                "StatusMessage": transition.message,
                "StartTime": moment(transition.started),
                "EndTime": moment(transition.ended),
            }
            for transition in state.transitions
        ],
        "FinalMetricDataList": [
            {"MetricName": name, "Value": metric.value, "Timestamp": moment(metric.at)}
            for name, metric in state.final_metrics.items()
        ]
        or None,
    }


def _training_seconds(job: Job) -> int | None:
    state = job.state
    if state.started is None and state.ended is None:
        return None
    end = state.ended or time.time()
    return max(round(end - (state.started or end) - state.idle_seconds), 1)  # SDK v2 divides by it


def _warm_pool(job: Job) -> dict[str, Any] | None:
    pool = job.state.warm_pool
    if pool is None:
        return None
    end = pool.released or min(pool.available_until or 0, time.time())
    return {
        "Status": pool_status(job.state),
        "ResourceRetainedBillableTimeInSeconds": pool.retained_since
        and max(round(end - pool.retained_since), 0),
        "ReusedByJob": pool.reused_by,
    }


def authorship(resource: Resource) -> Reply:
    return {
        "CreationTime": moment(resource.created),
        "LastModifiedTime": moment(resource.modified),
        "CreatedBy": {"UserProfileName": resource.owner},
    }


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
