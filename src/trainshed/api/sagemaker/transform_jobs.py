import re
from typing import Any

from msgspec import structs

from trainshed.api.sagemaker.describe import status_of
from trainshed.api.sagemaker.listing import page_of_jobs, tags_of
from trainshed.api.sagemaker.models import MODEL, serving_spec
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.job import Job
from trainshed.core.jsonpath import parse_path
from trainshed.core.spec import Channel, JobKind, JobSpec, S3DataType, S3Source, TransformConfig
from trainshed.job_kinds import fields
from trainshed.job_kinds.requests import job_arn, read_destination, read_hosts, read_location
from trainshed.jobs.errors import BadRequest

MAX_PAYLOAD_MB = 100
FIELDS = fields.table_of(
    "TransformJobName ModelName MaxConcurrentTransforms ModelClientConfig MaxPayloadInMB Tags "
    "BatchStrategy Environment TransformInput TransformOutput DataProcessing "
    "TransformResources.InstanceType TransformResources.InstanceCount ExperimentConfig",
    echoed={"TransformResources.TransformAmiVersion": "the job runs on your own machines"},
    refused={
        "DataCaptureConfig": "there is no Model Monitor",
        "TransformResources.VolumeKmsKeyId": "a running job's disk isn't encrypted; remove it",
    },
)


@operation("CreateTransformJob")
def create_transform_job(request: Request, app: App) -> Reply:
    app.experiments.admit(request.get("ExperimentConfig", {}))
    job = app.jobs.create(_to_spec(request, app), request.params, tags_of(request))
    return {"TransformJobArn": job.spec.arn}


@operation("DescribeTransformJob", for_jobs=True)
def describe_transform_job(request: Request, app: App) -> Reply:
    job = app.store.jobs.get(JobKind.TRANSFORM.key(request["TransformJobName"]))
    return description(viewer_of(request).job(job))


@operation("ListTransformJobs", for_jobs=True)
def list_transform_jobs(request: Request, app: App) -> Reply:
    page, token = page_of_jobs(request, app.store.jobs, JobKind.TRANSFORM)
    return {"TransformJobSummaries": list(map(description, page)), "NextToken": token}


@operation("StopTransformJob", for_jobs=True)
def stop_transform_job(request: Request, app: App) -> Reply:
    app.jobs.stop(JobKind.TRANSFORM.key(request["TransformJobName"]))
    return {}


def description(job: Job) -> Reply:
    return job.request | status_of(job)


def _to_spec(request: Request, app: App) -> JobSpec:
    notices, batch = fields.review(request.params, FIELDS), _batch(request.params)
    name, output = request["TransformJobName"], request["TransformOutput"]
    source = request["TransformInput"]["DataSource"]["S3DataSource"]
    if source["S3DataType"] not in (S3DataType.PREFIX, S3DataType.MANIFEST):
        raise BadRequest(f"TransformInput: S3DataType {source['S3DataType']} is not supported.")
    location = read_location(source["S3Uri"], "TransformInput: S3Uri")
    given = {
        "SAGEMAKER_BATCH": "true",
        "SAGEMAKER_MAX_PAYLOAD_IN_MB": batch.max_payload_mb,
        "SAGEMAKER_MAX_CONCURRENT_TRANSFORMS": batch.concurrency,
        "SAGEMAKER_BATCH_STRATEGY": batch.strategy
        and batch.strategy.upper().replace("RECORD", "_RECORD"),
    }
    variables = {key: str(value) for key, value in given.items() if value is not None}
    model = app.resources.get(MODEL, request["ModelName"])
    viewer_of(request).require_no_secrets(model)
    spec = serving_spec(model, variables | request.get("Environment", {}))
    assert spec.serving
    return structs.replace(
        spec,
        name=JobKind.TRANSFORM.key(name),
        kind=JobKind.TRANSFORM,
        arn=job_arn(request.region, name, "transform-job"),
        owner=request.caller.user,
        hosts=read_hosts(request["TransformResources"]),
        output=read_destination(output["S3OutputPath"], "TransformOutput.S3OutputPath"),
        output_kms_key=output.get("KmsKeyId") or None,
        channels=[
            *spec.channels,
            Channel("input", S3Source(location, S3DataType(source["S3DataType"]), sharded=True)),
        ],
        serving=structs.replace(spec.serving, batch=batch),
        notices=[*spec.notices, *notices],
    )


def _batch(request: dict[str, Any]) -> TransformConfig:
    given, output = request["TransformInput"], request["TransformOutput"]
    processing, client = request.get("DataProcessing", {}), request.get("ModelClientConfig", {})
    batch = TransformConfig(
        content_type=given.get("ContentType"),
        accept=output.get("Accept"),
        gzip=given.get("CompressionType") == "Gzip",
        split=given.get("SplitType", "None"),
        strategy=request.get("BatchStrategy"),
        max_payload_mb=request.get("MaxPayloadInMB"),
        concurrency=request.get("MaxConcurrentTransforms"),
        ends_lines=output.get("AssembleWith") == "Line",
        input_filter=processing.get("InputFilter") or "$",
        output_filter=processing.get("OutputFilter") or "$",
        joins=processing.get("JoinSource") == "Input",
        timeout_seconds=client.get("InvocationsTimeoutInSeconds", 600),
        retries=client.get("InvocationsMaxRetries", 3),
    )
    if (batch.max_payload_mb or 1) * (batch.concurrency or 1) > MAX_PAYLOAD_MB:
        raise BadRequest(
            f"MaxConcurrentTransforms times MaxPayloadInMB may be at most {MAX_PAYLOAD_MB}."
        )
    headers = f"{batch.content_type}{batch.accept}"
    if not (headers.isascii() and headers.isprintable()):
        raise BadRequest("ContentType and Accept may hold only printable ASCII.")
    reshapes_input = bool(parse_path(batch.input_filter))
    reshapes_output = bool(parse_path(batch.output_filter)) or batch.joins
    if batch.max_payload_mb == 0 and (batch.split != "None" or reshapes_input or reshapes_output):
        raise BadRequest(
            "MaxPayloadInMB of 0 streams whole files, with no SplitType or DataProcessing."
        )
    if (reshapes_input or reshapes_output) and not re.search(
        "csv|json", batch.content_type or "", re.IGNORECASE
    ):
        raise BadRequest("DataProcessing needs a ContentType of CSV, JSON or JSON Lines.")
    if reshapes_output and batch.split == "Line" and not batch.ends_lines:
        raise BadRequest(
            "To filter or join the output of SplitType Line, AssembleWith must be Line too."
        )
    if batch.joins and batch.accept != batch.content_type:
        raise BadRequest("To join with the input, Accept must be the same as ContentType.")
    return batch
