"""Models, and the job that serves one."""

from collections.abc import Mapping
from typing import Any

from trainshed.api.sagemaker.describe import moment
from trainshed.api.sagemaker.listing import new_resource, page_of_resources
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.account import DEFAULT_ROLE_ARN
from trainshed.core.spec import ML_ROOT, Channel, InputMode, JobSpec, S3Location, S3Source, Serving
from trainshed.job_kinds import fields
from trainshed.job_kinds.requests import read_location
from trainshed.jobs.errors import BadRequest
from trainshed.jobs.ownership import Viewer
from trainshed.resources.model_registry import PACKAGE
from trainshed.store.resources import Resource
from trainshed.util.units import TIB

MODEL = "model"
STARTUP_SECONDS = 480
YEARS = 10 * 365 * 86_400


def _of_containers(*names: str) -> str:
    return " ".join(
        f"{place}.{name}" for place in ("PrimaryContainer", "Containers") for name in names
    )


# The rest of a package's container only describes it.
_SERVED = ("Image", "Environment", "ModelDataUrl", "ModelDataSource", "AdditionalModelDataSources")
_SOURCE = "ModelDataSource.S3DataSource"
FIELDS = fields.table_of(
    "ModelName ExecutionRoleArn Tags VpcConfig EnableNetworkIsolation InferenceExecutionConfig "
    + _of_containers("Image", "Environment", "ModelDataUrl", "Mode", "ContainerHostname")
    + " "
    + _of_containers("ModelPackageName", "InferenceSpecificationName")
    + " "
    + _of_containers(f"{_SOURCE}.S3Uri", f"{_SOURCE}.S3DataType", f"{_SOURCE}.CompressionType"),
    echoed={_of_containers("ImageConfig"): "images are pulled with your Docker credentials"},
    refused={
        _of_containers(
            "MultiModelConfig", "AdditionalModelDataSources"
        ): "an endpoint has one model",
        _of_containers(
            f"{_SOURCE}.ModelAccessConfig", f"{_SOURCE}.HubAccessConfig"
        ): "there is no model hub here",
    },
)


@operation("CreateModel")
def create_model(request: Request, app: App) -> Reply:
    model = new_resource(request, MODEL, request["ModelName"])
    if any("ModelPackageName" in each for each in containers_of(model)):
        # Copied now, so that the model outlives a change to its package.
        model.state["containers"] = [
            unpacked
            for each in containers_of(model)
            for unpacked in _unpacked(each, app, viewer_of(request))
        ]
    serving_spec(model)
    for container in containers_of(model):
        require_model_data(container, app)
    app.resources.add(model)
    return {"ModelArn": model.arn}


@operation("DescribeModel", for_jobs=True)
def describe_model(request: Request, app: App) -> Reply:
    return _description(viewer_of(request).resource(app.resources.get(MODEL, request["ModelName"])))


@operation("ListModels", for_jobs=True)
def list_models(request: Request, app: App) -> Reply:
    page, token = page_of_resources(request, app.resources.all(MODEL))
    return {"Models": list(map(_description, page)), "NextToken": token}


@operation("DeleteModel")
def delete_model(request: Request, app: App) -> Reply:
    app.resources.delete(MODEL, request["ModelName"])
    return {}


def serving_spec(model: Resource, environment: Mapping[str, str] | None = None) -> JobSpec:
    """All but its name, its hosts, and what is asked of it."""
    request, notices = model.request, fields.review(model.request, FIELDS)
    containers = containers_of(model)
    if len(containers) != 1 or containers[0].get("Mode") == "MultiModel":
        raise BadRequest(
            "A model must have one container, with one model. trainshed has no pipeline or "
            "multi-model endpoints."
        )
    (container,) = containers
    if "InferenceSpecificationName" in container:
        raise BadRequest("InferenceSpecificationName needs a ModelPackageName.")
    if "Image" not in container:
        raise BadRequest("PrimaryContainer.Image is required.")
    variables = {**container.get("Environment", {}), **(environment or {})}
    if any("\0" in value for value in variables.values()):
        raise BadRequest("Environment has a NUL character, which no program can take.")
    channels = _model_channel(container)
    return JobSpec(
        name=model.name,
        arn=model.arn,
        region=model.region,
        role_arn=request.get("ExecutionRoleArn", DEFAULT_ROLE_ARN),
        image=container["Image"],
        hosts=[],
        volume_bytes=16 * TIB,  # AWS sizes it to suit
        output=S3Location("", ""),
        max_run_seconds=YEARS,
        entry_point=variables.get("SAGEMAKER_PROGRAM"),
        source_uri=variables.get("SAGEMAKER_SUBMIT_DIRECTORY"),
        environment=variables,
        channels=channels,
        network_isolation=request.get("EnableNetworkIsolation", False),
        subnets=request.get("VpcConfig", {}).get("Subnets", []),
        serving=Serving(all(channel.path is None for channel in channels), STARTUP_SECONDS),
        pool_key=model.arn,
        notices=notices,
    )


def containers_of(model: Resource) -> list[dict[str, Any]]:
    request = model.request
    given = [*filter(None, [request.get("PrimaryContainer")]), *request.get("Containers", [])]
    return list(model.state.get("containers", given))


def require_model_data(container: dict[str, Any], app: App) -> None:
    for channel in _model_channel(container):
        if isinstance(channel.source, S3Source):
            at = channel.source.location
            first = next(app.store.objects.files(at.bucket, at.key), None)
            if first is None or (channel.path is None and first.key != at.key):
                raise BadRequest(
                    f"Could not find model data at {at}. If its job completed, it saved no model."
                )


def _unpacked(container: dict[str, Any], app: App, viewer: Viewer) -> list[dict[str, Any]]:
    """The containers that it stands for. Its own Environment is laid over theirs."""
    if "ModelPackageName" not in container:
        return [container]
    if clash := container.keys() & {"Image", "ModelDataUrl", "ModelDataSource"}:
        raise BadRequest(f"Give a container a ModelPackageName or {min(clash)}, not both.")
    viewer.require_no_secrets(app.packages.get(PACKAGE, container["ModelPackageName"]))
    packaged = app.packages.containers(
        container["ModelPackageName"], container.get("InferenceSpecificationName")
    )
    served = [{key: each[key] for key in _SERVED if key in each} for each in packaged]
    fields.review({"Containers": served}, FIELDS)
    own = container.get("Environment", {})
    return [each | {"Environment": each.get("Environment", {}) | own} for each in served]


def _model_channel(container: dict[str, Any]) -> list[Channel]:
    source = container.get("ModelDataSource", {}).get("S3DataSource", {})
    if not (uri := container.get("ModelDataUrl") or source.get("S3Uri")):
        return []
    path = f"{ML_ROOT}/model" if source.get("CompressionType") == "None" else None
    return [Channel(MODEL, S3Source(read_location(uri, "ModelDataUrl")), InputMode.FILE, path=path)]


def _description(model: Resource) -> Reply:
    known = {"ModelArn": model.arn, "CreationTime": moment(model.created)}
    return {"EnableNetworkIsolation": False, **model.request, **known}
