"""A processing job is a job whose channels and outputs lie where it says, with no model."""

import json
import re
from typing import Any

from trainshed.api.sagemaker.describe import status_of
from trainshed.api.sagemaker.listing import page_of_jobs, tags_of
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.job import Job
from trainshed.core.spec import (
    ML_ROOT,
    Channel,
    JobKind,
    JobSpec,
    S3DataType,
    S3Location,
    S3Source,
    SyncedFolder,
)
from trainshed.job_kinds import fields
from trainshed.job_kinds.requests import (
    DEFAULT_MAX_RUN_SECONDS,
    job_arn,
    read_destination,
    read_hosts,
    read_local_path,
    read_location,
    refuse_repeats,
)
from trainshed.jobs.errors import BadRequest
from trainshed.util.units import GIB

ROOT = f"{ML_ROOT}/processing"
_CLUSTER, _OUTPUTS = "ProcessingResources.ClusterConfig", "ProcessingOutputConfig.Outputs"
FIELDS = fields.table_of(
    "ProcessingJobName RoleArn Tags Environment AppSpecification StoppingCondition NetworkConfig "
    f"ProcessingInputs.InputName ProcessingInputs.S3Input {_OUTPUTS}.OutputName "
    f"{_OUTPUTS}.S3Output ProcessingOutputConfig.KmsKeyId {_CLUSTER}.InstanceCount "
    f"{_CLUSTER}.InstanceType {_CLUSTER}.VolumeSizeInGB ExperimentConfig",
    echoed={},
    refused={
        f"ProcessingInputs.AppManaged {_OUTPUTS}.AppManaged": "leave the copying to the service",
        f"ProcessingInputs.DatasetDefinition {_OUTPUTS}.FeatureStoreOutput": "only S3 is here",
        f"{_CLUSTER}.VolumeKmsKeyId": "a running job's disk isn't encrypted; remove it",
    },
)


@operation("CreateProcessingJob")
def create_processing_job(request: Request, app: App) -> Reply:
    app.experiments.admit(request.get("ExperimentConfig", {}))
    job = app.jobs.create(_to_spec(request), request.params, tags_of(request))
    return {"ProcessingJobArn": job.spec.arn}


@operation("DescribeProcessingJob", for_jobs=True)
def describe_processing_job(request: Request, app: App) -> Reply:
    job = app.store.jobs.get(JobKind.PROCESSING.key(request["ProcessingJobName"]))
    return description(viewer_of(request).job(job))


@operation("ListProcessingJobs", for_jobs=True)
def list_processing_jobs(request: Request, app: App) -> Reply:
    page, token = page_of_jobs(request, app.store.jobs, JobKind.PROCESSING)
    return {"ProcessingJobSummaries": list(map(description, page)), "NextToken": token}


@operation("StopProcessingJob", for_jobs=True)
def stop_processing_job(request: Request, app: App) -> Reply:
    app.jobs.stop(JobKind.PROCESSING.key(request["ProcessingJobName"]))
    return {}


@operation("DeleteProcessingJob")
def delete_processing_job(request: Request, app: App) -> Reply:
    app.jobs.delete(JobKind.PROCESSING.key(request["ProcessingJobName"]))
    return {}


def description(job: Job) -> Reply:
    messages = (each.exit_message for each in job.state.attempt.exits)
    return {
        "ProcessingInputs": [],
        "StoppingCondition": {"MaxRuntimeInSeconds": job.spec.max_run_seconds},
        **job.request,
        **status_of(job),
        "ExitMessage": next(filter(None, messages), "")[:1024] or None,
    }


def _to_spec(request: Request) -> JobSpec:
    notices = fields.review(request.params, FIELDS)
    name, specification = request["ProcessingJobName"], request["AppSpecification"]
    cluster = request["ProcessingResources"]["ClusterConfig"]
    network = request.get("NetworkConfig", {})
    outputs = request.get("ProcessingOutputConfig", {})
    arn = job_arn(request.region, name, "processing-job")
    channels = [
        _channel(number, each) for number, each in enumerate(request.get("ProcessingInputs", []))
    ]
    folders = [_output(each) for each in outputs.get("Outputs", [])]
    refuse_repeats("ProcessingInputs.InputName", [channel.name for channel in channels])
    refuse_repeats("LocalPath", [*(c.path or "" for c in channels), *(f.path for f in folders)])
    if "\\u0000" in json.dumps([specification, request.get("Environment")]):
        raise BadRequest(
            "AppSpecification or Environment has a NUL character, which no program can take."
        )
    return JobSpec(
        name=JobKind.PROCESSING.key(name),
        kind=JobKind.PROCESSING,
        arn=arn,
        region=request.region,
        role_arn=request["RoleArn"],
        owner=request.caller.user,
        image=specification["ImageUri"],
        hosts=read_hosts(cluster),
        volume_bytes=cluster["VolumeSizeInGB"] * GIB,
        output=folders[0].destination if folders else S3Location("", ""),
        max_run_seconds=request.get("StoppingCondition", {}).get(
            "MaxRuntimeInSeconds", DEFAULT_MAX_RUN_SECONDS
        ),
        command=[
            *specification.get("ContainerEntrypoint", []),
            *specification.get("ContainerArguments", []),
        ]
        or None,
        replaces_entry_point=bool(specification.get("ContainerEntrypoint")),
        environment=request.get("Environment", {}),
        channels=channels,
        synced_folders=folders,
        network_isolation=network.get("EnableNetworkIsolation", False),
        encrypt_inter_container_traffic=network.get("EnableInterContainerTrafficEncryption", False),
        subnets=network.get("VpcConfig", {}).get("Subnets", []),
        output_kms_key=outputs.get("KmsKeyId") or None,
        extra_config={"processingjobconfig.json": request.params | {"ProcessingJobArn": arn}},
        pool_key=arn,
        notices=notices,
    )


def _channel(number: int, given: dict[str, Any]) -> Channel:
    field, s3 = f'ProcessingInputs, "{given["InputName"]}"', given.get("S3Input")
    if s3 is None:
        raise BadRequest(f"{field}: S3Input is required.")
    if s3.get("S3InputMode") == "Pipe" or s3.get("S3CompressionType") == "Gzip":
        raise BadRequest(
            f"{field}: Pipe mode and Gzip are not supported for processing. Use File mode."
        )
    source = S3Source(
        read_location(s3["S3Uri"], f"{field}: S3Uri"),
        S3DataType(s3["S3DataType"]),
        sharded=s3.get("S3DataDistributionType") == "ShardedByS3Key",
    )
    # An input's name may be any text, and a channel's names a folder.
    name = (
        given["InputName"]
        if re.fullmatch(r"\w[\w.-]{0,60}", given["InputName"], re.ASCII)
        else f"input.{number}"
    )
    return Channel(name, source, path=_path(s3, field))


def _output(given: dict[str, Any]) -> SyncedFolder:
    field, s3 = f'ProcessingOutputConfig, "{given["OutputName"]}"', given.get("S3Output")
    if s3 is None:
        raise BadRequest(f"{field}: S3Output is required.")
    destination = read_destination(s3["S3Uri"], f"{field}: S3Uri")
    return SyncedFolder(_path(s3, field), destination, at_end=s3["S3UploadMode"] == "EndOfJob")


def _path(given: dict[str, Any], field: str) -> str:
    path = given.get("LocalPath", "")
    if not path.startswith(f"{ROOT}/"):
        raise BadRequest(f"{field}: LocalPath must begin with {ROOT}/.")
    return read_local_path(given, field, f"{ROOT}/input")
