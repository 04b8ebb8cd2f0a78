"""Runs Lambda steps. The handler runs as a processing job, and never in the server."""

import json
from dataclasses import dataclass

from msgspec import structs

from trainshed.controllers.pipelines.progress import Progress
from trainshed.controllers.pipelines.runners.base import Outcome
from trainshed.controllers.pipelines.runners.jobs import JobRunner
from trainshed.controllers.pipelines.state import StepRun, StepStatus
from trainshed.core.errors import BadRequest
from trainshed.core.lambda_functions import BUCKET, RESULTS_FOLDER, image_for
from trainshed.core.spec import S3Location
from trainshed.injected._trainshed import lambda_runtime
from trainshed.job_kinds.base import RequestContext
from trainshed.job_kinds.registry import KINDS
from trainshed.jobs.ownership import Viewer
from trainshed.pipeline_definition.outputs import output_properties
from trainshed.pipeline_definition.values import Json
from trainshed.resources.functions import LATEST, Function, Functions
from trainshed.store.objects.objects import ObjectStore
from trainshed.store.objects.types import NoSuchBucket, NoSuchKey
from trainshed.util.units import KIB

MAX_EVENT_BYTES = 100 * KIB  # it must fit in an environment variable
# The handler's own timeout starts once it is imported. This ends a job that never gets so far.
IMPORT_SECONDS = 60

_INSTANCE = {"InstanceType": "ml.t3.large", "InstanceCount": 1, "VolumeSizeInGB": 10}


@dataclass(frozen=True)
class FunctionRunner(JobRunner):
    """Calls a function with the step's arguments, and makes what it returns the step's outputs."""

    functions: Functions
    objects: ObjectStore

    def launch(self, progress: Progress, run: StepRun) -> None:
        if self.find_job(run) is None:
            record = progress.record
            owner = Viewer(record.owner)
            function = self.functions.to_run(run.target or "", owner, record.region)
            role_arn = function.role_arn or progress.execution.role_arn
            request = _job_request(function, run, role_arn, record.region)
            context = RequestContext(record.region, record.owner)
            spec = KINDS[self.kind].to_spec(request, context)
            self.creator.jobs.create(structs.replace(spec, parent=record.ref), request, record.tags)
        run.arn = run.target
        run.notices.append(f"The function's log is that of the processing job {run.child_name}.")

    def outcome(self, progress: Progress, run: StepRun) -> Outcome | None:
        ended = super().outcome(progress, run)
        if ended is None:
            return None
        if ended.status is not StepStatus.SUCCEEDED:
            reason = ended.failure_reason
            if message := ended.properties.get("ExitMessage"):
                reason = f"ClientError: The Lambda function failed. {message}"
            return Outcome(ended.status, failure_reason=reason)
        result = self._read_result(_result_folder(run) / lambda_runtime.RESULT_FILE)
        returned = result if isinstance(result, dict) else {}
        step = progress.definition.steps[run.name]
        return Outcome(StepStatus.SUCCEEDED, output_properties(step, returned))

    def _read_result(self, location: S3Location) -> object:
        try:
            with self.objects.open(location.bucket, location.key)[1] as file:
                return json.loads(file.read(lambda_runtime.MAX_RESULT_BYTES))
        except (NoSuchBucket, NoSuchKey, ValueError, RecursionError):
            raise BadRequest("The Lambda function ended without returning a result.") from None


def _result_folder(run: StepRun) -> S3Location:
    return S3Location(BUCKET, RESULTS_FOLDER) / run.child_name


def _job_request(function: Function, run: StepRun, role_arn: str, region: str) -> Json:
    event = json.dumps(run.arguments)
    if len(event) > MAX_EVENT_BYTES:
        raise BadRequest(f"A Lambda step's inputs can have at most {MAX_EVENT_BYTES:,} bytes.")
    code = {
        "S3Uri": str(function.code),
        "S3DataType": "S3Prefix",
        "LocalPath": lambda_runtime.ARCHIVE_FOLDER,
    }
    result = {
        "S3Uri": str(_result_folder(run)),
        "S3UploadMode": "EndOfJob",
        "LocalPath": lambda_runtime.RESULT_FOLDER,
    }
    request = {
        "ProcessingJobName": run.child_name,
        "RoleArn": role_arn,
        "AppSpecification": {
            "ImageUri": image_for(function.runtime),
            "ContainerEntrypoint": ["python3", "-m", "_trainshed.lambda_runtime", function.handler],
        },
        "Environment": {
            **function.environment,
            "AWS_DEFAULT_REGION": region,
            "AWS_LAMBDA_FUNCTION_NAME": function.name,
            "AWS_LAMBDA_FUNCTION_VERSION": LATEST,
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory_mb),
            "TRAINSHED_PREFLIGHT": "off",
            lambda_runtime.EVENT_VARIABLE: event,
            lambda_runtime.ARN_VARIABLE: run.target,
            lambda_runtime.TIMEOUT_VARIABLE: str(function.timeout_seconds),
        },
        "ProcessingInputs": [{"InputName": "archive", "S3Input": code}],
        "ProcessingOutputConfig": {"Outputs": [{"OutputName": "result", "S3Output": result}]},
        "ProcessingResources": {"ClusterConfig": _INSTANCE},
        "StoppingCondition": {"MaxRuntimeInSeconds": function.timeout_seconds + IMPORT_SECONDS},
    }
    if function.subnets:
        request["NetworkConfig"] = {"VpcConfig": {"Subnets": function.subnets}}
    return request
