"""A job's request again, with changes."""

import copy
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from trainshed.model.errors import UserError
from trainshed.model.job import Job
from trainshed.model.spec import DATA_ROOT, Kind

Request = dict[str, Any]
SUBMIT_DIRECTORY = "sagemaker_submit_directory"


def training_request(job: Job) -> Request:
    if job.spec.kind is not Kind.TRAINING:
        raise UserError(f"Only a training job can be rerun, and {job.spec.name} isn't one.")
    return job.request


def read_pairs(texts: Iterable[str], what: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name.strip() and equals):
            raise UserError(f"{what} must be NAME=VALUE, and {text!r} isn't.")
        pairs[name.strip()] = value
    return pairs


def encoded(text: str) -> str:
    """Values are read as JSON in the job, which would turn 1.10 into 1.1, and true into True."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if str(value) != text and not (isinstance(value, float) and "e" in text.lower()):
            return json.dumps(text)
    return text


def changed_request(
    original: Request, name: str, hyperparameters: Mapping[str, str], instance_type: str | None
) -> Request:
    request: Request = copy.deepcopy(original) | {"TrainingJobName": name}
    given, old_name = request.setdefault("HyperParameters", {}), original["TrainingJobName"]
    if "sagemaker_job_name" in given:
        given["sagemaker_job_name"] = json.dumps(name)
    if "model_dir" in given:  # TensorFlow's estimator puts the job's name in it
        given["model_dir"] = given["model_dir"].replace(f"/{old_name}/", f"/{name}/")
    reads_json = "sagemaker_program" in given or "/sm_drivers/" in str(
        original["AlgorithmSpecification"]
    )
    given |= {key: encoded(text) if reads_json else text for key, text in hyperparameters.items()}
    if instance_type and "InstanceGroups" in request["ResourceConfig"]:
        raise UserError(f"{old_name} has instance groups, so it has no one type to change.")
    if instance_type:
        request["ResourceConfig"]["InstanceType"] = instance_type
    if instance_type and "sagemaker_instance_type" in given:
        given["sagemaker_instance_type"] = json.dumps(instance_type)
    return request


def code_uri(request: Request) -> str:
    source = _code_source(request)
    uri = (
        source["S3Uri"]
        if source
        else request["HyperParameters"].get(SUBMIT_DIRECTORY, "").strip('"')
    )
    if not uri.startswith("s3://"):
        raise UserError(
            "This job's code isn't in S3 but in its image, so --source can't replace it."
        )
    return str(uri)


def set_code_uri(request: Request, uri: str) -> None:
    given = request["HyperParameters"]
    if source := _code_source(request):
        source["S3Uri"] = uri
    else:
        given[SUBMIT_DIRECTORY] = json.dumps(uri)


def _code_source(request: Request) -> dict[str, str] | None:
    """SDK v3 passes the code as a channel, and so does v2 for an isolated job."""
    directory = request["HyperParameters"].get(SUBMIT_DIRECTORY, DATA_ROOT)
    channels = request.get("InputDataConfig", []) if DATA_ROOT in directory else []
    code = (
        each["DataSource"].get("S3DataSource") for each in channels if each["ChannelName"] == "code"
    )
    return next(code, None)
