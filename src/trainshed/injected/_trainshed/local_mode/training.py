"""Training, for v2's estimators and for ModelTrainer."""

import json
import os
import tempfile
from typing import Any

from . import archives
from .file_transfer import FileTransfer
from .folders import code_files, data_files, local_path
from .server import ROLE, Server, as_text, local_type, only, say
from .tail import Ended, LocalModeJob

CODE = "sagemaker_submit_directory"
LONGEST_RUN_SECONDS = 28 * 86_400


def train(session: Any, request: "dict[str, Any]") -> Ended:
    """Runs a local client's CreateTrainingJob request to its end, and delivers its archives."""
    server = Server(session)
    copies = FileTransfer(server.s3)
    destination = request["OutputDataConfig"]["S3OutputPath"]
    folder = local_path(destination) if destination else None
    in_s3 = bool(destination) and not folder
    job = _run(server, copies, request, destination if in_s3 else copies.new_output_folder())
    source = _results_of(job)
    if not destination:  # with local_code, an estimator needs no output_path
        root = ((session.config or {}).get("local") or {}).get("container_root")
        made = os.path.abspath(tempfile.mkdtemp(dir=root))
        folder = os.path.join(made, "compressed_artifacts")
        destination = f"file://{folder}"
    if folder:
        archives.download(copies, source, folder, job.completed)
    job.raise_unless_completed()
    if in_s3:
        archives.complete_in_s3(copies, source)
    model = os.path.join(source if in_s3 else destination, archives.MODEL)
    say(f"The model is at {model}")
    return Ended(
        job,
        TrainingJobName=request["TrainingJobName"],
        OutputDataConfig=request["OutputDataConfig"],
        ModelArtifacts={"S3ModelArtifacts": model},
    )


def train_container(container: Any) -> str:
    """Runs a ModelTrainer's `_LocalContainer`, and returns the model archive's URI.

    The results go under the container's root.
    """
    server = Server(container.sagemaker_session)
    root = os.path.abspath(container.container_root)
    copies = FileTransfer(server.s3)
    request = {
        "TrainingJobName": container.training_job_name,
        "AlgorithmSpecification": {
            "TrainingImage": container.image,
            "ContainerEntrypoint": container.container_entrypoint,
            "ContainerArguments": container.container_arguments,
        },
        "ResourceConfig": {
            "InstanceType": container.instance_type,
            "InstanceCount": container.instance_count,
        },
        "InputDataConfig": list(map(_channel_as_request, container.input_data_config or [])),
        "HyperParameters": container.hyper_parameters,
        "Environment": container.environment,
    }
    job = _run(server, copies, request, copies.new_output_folder())
    packed = os.path.join(root, "compressed_artifacts")
    archives.download(copies, _results_of(job), packed, job.completed)
    job.raise_unless_completed()
    model, output = (os.path.join(packed, name) for name in (archives.MODEL, archives.OUTPUT))
    archives.unpack(model, root, "model")
    archives.unpack(model, root, "artifacts/model")
    archives.unpack(output, root, "artifacts/output")
    say(f"The model is at file://{model}")
    return f"file://{model}"


def _run(
    server: Server, copies: FileTransfer, given: "dict[str, Any]", output: str
) -> LocalModeJob:
    """Uploads a job's local files and runs it, with only the settings that local mode uses."""
    algorithm = given["AlgorithmSpecification"]
    resources = given["ResourceConfig"]
    channels = given.get("InputDataConfig") or []
    hyperparameters = as_text(given.get("HyperParameters"))
    code = hyperparameters.get(CODE, "").strip('"')
    if code.startswith("file:"):
        uris = [*map(_uri_of, channels), given.get("OutputDataConfig", {}).get("S3OutputPath")]
        data = list(filter(None, map(local_path, filter(None, uris))))
        if hyperparameters[CODE] != code:
            code = json.loads(hyperparameters[CODE])
        archive = copies.send_archive(code_files(local_path(code) or "", data))
        hyperparameters[CODE] = json.dumps(archive)
    used_fields = (
        "TrainingImage",
        "ContainerEntrypoint",
        "ContainerArguments",
        "MetricDefinitions",
    )
    request: dict[str, Any] = {
        "RoleArn": ROLE,
        "AlgorithmSpecification": dict(only(algorithm, *used_fields), TrainingInputMode="File"),
        "ResourceConfig": {
            "InstanceType": local_type(resources["InstanceType"]),
            "InstanceCount": resources["InstanceCount"],
            "VolumeSizeInGB": 30,  # required, but the type has a disk of its own
        },
        "StoppingCondition": {"MaxRuntimeInSeconds": LONGEST_RUN_SECONDS},
        "OutputDataConfig": {"S3OutputPath": output},
        "HyperParameters": hyperparameters,
        "Environment": as_text(given.get("Environment")),
    }
    if channels:
        request["InputDataConfig"] = [_channel(copies, each) for each in channels]
    return LocalModeJob(server, "Training", given["TrainingJobName"], request)


def _results_of(job: LocalModeJob) -> str:
    root = job.description["OutputDataConfig"]["S3OutputPath"].rstrip("/")
    return f"{root}/{job.name}/output"


def _uri_of(channel: "dict[str, Any]") -> str:
    source = channel["DataSource"]
    if "S3DataSource" in source:
        return str(source["S3DataSource"]["S3Uri"])
    if "FileDataSource" in source:
        return str(source["FileDataSource"]["FileUri"])
    raise ValueError(f"In local mode, channel {channel['ChannelName']} must be s3:// or file://.")


def _channel(copies: FileTransfer, given: "dict[str, Any]") -> "dict[str, Any]":
    """Returns a channel, with any local path uploaded and replaced by its S3 URI."""
    uri = _uri_of(given)
    path = local_path(uri)
    source = {"S3DataType": "S3Prefix", "S3Uri": uri}
    source.update(only(given["DataSource"].get("S3DataSource", {}), "S3DataDistributionType"))
    if path and given["ChannelName"] == "code" and os.path.isdir(path):  # ModelTrainer's source_dir
        source["S3Uri"] = copies.send(path, code_files(path, []))
    elif path:
        source["S3Uri"] = copies.send(path, data_files(path))
    return dict(only(given, "ChannelName", "ContentType"), DataSource={"S3DataSource": source})


def _channel_as_request(channel: Any) -> "dict[str, Any]":
    """Converts a ModelTrainer's channel to the form that a request has.

    A field that isn't set is None, or the SDK's `Unassigned`.
    """
    source = channel.data_source
    content_type = channel.content_type
    uri = getattr(source.s3_data_source, "s3_uri", None)
    if not isinstance(uri, str):
        uri = f"file://{source.file_system_data_source.directory_path}"
    return {
        "ChannelName": channel.channel_name,
        "ContentType": content_type if isinstance(content_type, str) else None,
        "DataSource": {"FileDataSource": {"FileUri": uri}},
    }
