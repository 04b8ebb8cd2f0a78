"""A job as a trial component shows it, with the names that AWS gives its parts."""

import math
from typing import Any

from trainshed.core.job import Job
from trainshed.core.spec import Channel, JobKind, JobSpec, S3Source
from trainshed.util.units import GIB

TRACKED = (JobKind.TRAINING, JobKind.PROCESSING, JobKind.TRANSFORM)
MAX_MESSAGE = 1024


def is_tracked(spec: JobSpec) -> bool:
    return spec.kind in TRACKED and not (spec.sample_run or spec.debug_shell)


def component_name(job_name: str, kind: str) -> str:
    return f"{job_name}-aws-{kind}-job"


def settings_of(job: Job) -> dict[str, Any]:
    """What is known when it is created."""
    spec, name = job.spec, component_name(job.spec.aws_name, job.spec.kind)
    parameters: dict[str, str | int] = {
        "SageMaker.InstanceType": spec.hosts[0].instance_type,
        "SageMaker.InstanceCount": len(spec.hosts),
    }
    if spec.kind is JobKind.TRANSFORM:
        parameters["SageMaker.ModelName"] = job.request["ModelName"]
        parameters["SageMaker.ModelPrimary.Image"] = spec.image
    else:
        parameters["SageMaker.ImageUri"] = spec.image
        parameters["SageMaker.VolumeSizeInGB"] = spec.volume_bytes // GIB
    inputs, outputs = _artifacts(job)
    return {
        "TrialComponentName": name,
        "DisplayName": job.request.get("ExperimentConfig", {}).get(
            "TrialComponentDisplayName", name
        ),
        "Source": {"SourceArn": spec.arn, "SourceType": f"SageMaker{spec.kind.title()}Job"},
        "Parameters": {
            key: _parameter(value) for key, value in (parameters | spec.hyperparameters).items()
        },
        "InputArtifacts": inputs,
        "OutputArtifacts": outputs,
    }


def with_progress(settings: dict[str, Any], job: Job) -> dict[str, Any]:
    """The job has the last word on its status and its times."""
    state, outputs = job.state, dict(settings["OutputArtifacts"])
    if job.spec.uploads_model and state.attempt.model_saved:
        outputs["SageMaker.ModelArtifact"] = {"Value": str(job.spec.model_location)}
    message = (
        f"Status: {state.status}, secondary status: "
        f"{job.secondary_status_name(state.secondary_status)}"
    )
    message += f", failure reason: {state.failure_reason}" if state.failure_reason else "."
    return settings | {
        "Status": {"PrimaryStatus": str(state.status), "Message": message[:MAX_MESSAGE]},
        "StartTime": state.started,
        "EndTime": state.ended,
        "OutputArtifacts": outputs,
    }


def _parameter(value: str | int) -> dict[str, str | float]:
    try:
        # Python reads "2024_01" as a number, which nobody meant.
        if math.isfinite(number := float(value)) and "_" not in str(value):
            return {"NumberValue": number}
    except ValueError:
        pass
    return {"StringValue": str(value)}


def _artifacts(job: Job) -> tuple[dict[str, Any], dict[str, Any]]:
    spec, request = job.spec, job.request
    if spec.kind is JobKind.TRAINING:
        return {channel.name: _input(channel) for channel in spec.channels}, {
            "SageMaker.Checkpoints" if folder.checkpoints else "SageMaker.TensorBoardOutput": (
                _artifact(str(folder.destination))
            )
            for folder in spec.synced_folders
        }
    if spec.kind is JobKind.PROCESSING:
        outputs = request.get("ProcessingOutputConfig", {}).get("Outputs", [])
        return {
            each["InputName"]: _artifact(each["S3Input"]["S3Uri"])
            for each in request.get("ProcessingInputs", [])
        }, {each["OutputName"]: _artifact(each["S3Output"]["S3Uri"]) for each in outputs}
    given, output = request["TransformInput"], request["TransformOutput"]
    uri = given["DataSource"]["S3DataSource"]["S3Uri"]
    return {"SageMaker.TransformInput": _artifact(uri, given.get("ContentType"))}, {
        "SageMaker.TransformOutput": _artifact(output["S3OutputPath"], output.get("Accept"))
    }


def _input(channel: Channel) -> dict[str, str]:
    source = channel.source
    place = source.location if isinstance(source, S3Source) else f"{source.id}:{source.directory}"
    return _artifact(str(place), channel.content_type)


def _artifact(value: str, media_type: str | None = None) -> dict[str, str]:
    return {"Value": value} | ({"MediaType": media_type} if media_type else {})
