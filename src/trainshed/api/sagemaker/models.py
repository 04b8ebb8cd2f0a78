"""Handles the operations on models."""

from typing import Any

from trainshed.api.sagemaker.listing import new_resource, page_of_resources
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.spec import S3Source
from trainshed.job_kinds import fields
from trainshed.job_kinds.served_model import (
    FIELDS,
    MODEL,
    ServedModel,
    containers_of,
    model_channels,
)
from trainshed.jobs.errors import BadRequest
from trainshed.jobs.ownership import Viewer
from trainshed.resources.model_registry import PACKAGE
from trainshed.store.resources import Resource
from trainshed.util.timestamps import moment

# The rest of a package's container only describes it.
_SERVED = ("Image", "Environment", "ModelDataUrl", "ModelDataSource", "AdditionalModelDataSources")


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
    ServedModel(model)  # refuses a model that can't be served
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


def require_model_data(container: dict[str, Any], app: App) -> None:
    for channel in model_channels(container):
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


def _description(model: Resource) -> Reply:
    known = {"ModelArn": model.arn, "CreationTime": moment(model.created)}
    return {"EnableNetworkIsolation": False, **model.request, **known}
