"""Handles the operations on models."""

from trainshed.api.sagemaker.listing import page_of_resources, resource_request
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.job_kinds.served_model import (
    MODEL,
)
from trainshed.store.resources import Resource
from trainshed.util.timestamps import moment


@operation("CreateModel")
def create_model(request: Request, app: App) -> Reply:
    return {"ModelArn": app.models.create(resource_request(request)).arn}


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


def _description(model: Resource) -> Reply:
    known = {"ModelArn": model.arn, "CreationTime": moment(model.created)}
    return {"EnableNetworkIsolation": False, **model.request, **known}
