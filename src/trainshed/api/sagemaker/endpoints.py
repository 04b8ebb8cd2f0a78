"""Endpoints and their configurations."""

from collections import Counter
from functools import partial
from typing import Any

from msgspec import structs

from trainshed.api.sagemaker.listing import new_resource, page_of_resources
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.api.sagemaker.router import operation
from trainshed.app import App
from trainshed.aws_protocol.service import Reply, Request
from trainshed.controllers.endpoints.controller import EndpointInstance, endpoint_state
from trainshed.core.spec import JobKind
from trainshed.job_kinds import fields
from trainshed.job_kinds.base import RequestContext
from trainshed.job_kinds.endpoint_instance import SERVERLESS_TYPE
from trainshed.job_kinds.registry import KINDS
from trainshed.job_kinds.requests import refuse_repeats
from trainshed.job_kinds.served_model import MODEL
from trainshed.jobs.errors import BadRequest
from trainshed.store.resources import Resource
from trainshed.util.timestamps import moment

CONFIG = "endpoint-config"
MAX_INSTANCES = 32


def _of_variants(names: str) -> str:
    return " ".join(f"ProductionVariants.{name}" for name in names.split())


FIELDS = fields.table_of(
    "EndpointName EndpointConfigName Tags "
    + _of_variants("VariantName ModelName InitialInstanceCount InstanceType InitialVariantWeight")
    + " "
    + _of_variants("VolumeSizeInGB ContainerStartupHealthCheckTimeoutInSeconds"),
    echoed={
        _of_variants("ServerlessConfig"): f"it is always up, on one {SERVERLESS_TYPE}",
        _of_variants(
            "RoutingConfig ManagedInstanceScaling"
        ): "instances are fixed, and chosen at random",
        _of_variants(
            "ModelDataDownloadTimeoutInSeconds EnableSSMAccess InferenceAmiVersion CoreDumpConfig"
        )
        + " MetricsConfig": "it runs on your own machines",
        "DeploymentConfig RetainDeploymentConfig": "traffic moves all at once",
        "RetainAllVariantProperties ExcludeRetainedVariantProperties": "nothing is retained",
        "DataCaptureConfig": "requests aren't captured",
    },
    refused={
        "AsyncInferenceConfig": "invoke it directly, or use a transform job",
        "ExplainerConfig ShadowProductionVariants": "only production variants are served",
        "KmsKeyId": "a running instance's disk isn't encrypted; remove it",
        "ExecutionRoleArn VpcConfig EnableNetworkIsolation": "set it on the model",
        _of_variants("AcceleratorType InstancePools"): "name one InstanceType",
    },
)


@operation("CreateEndpointConfig")
def create_endpoint_config(request: Request, app: App) -> Reply:
    config = new_resource(request, CONFIG, request["EndpointConfigName"])
    _instances(config, config, app, [])
    app.resources.add(config)
    return {"EndpointConfigArn": config.arn}


@operation("DescribeEndpointConfig", for_jobs=True)
def describe_endpoint_config(request: Request, app: App) -> Reply:
    return _config_description(app.resources.get(CONFIG, request["EndpointConfigName"]))


@operation("ListEndpointConfigs", for_jobs=True)
def list_endpoint_configs(request: Request, app: App) -> Reply:
    page, token = page_of_resources(request, app.resources.all(CONFIG))
    return {"EndpointConfigs": list(map(_config_description, page)), "NextToken": token}


@operation("DeleteEndpointConfig")
def delete_endpoint_config(request: Request, app: App) -> Reply:
    app.resources.delete(CONFIG, request["EndpointConfigName"])
    return {}


@operation("CreateEndpoint")
def create_endpoint(request: Request, app: App) -> Reply:
    endpoint = new_resource(request, JobKind.ENDPOINT, request["EndpointName"])
    config = _config_to_deploy(request, app)
    app.endpoints.create(
        endpoint,
        config.name,
        _instances(endpoint, config, app, fields.review(request.params, FIELDS)),
    )
    return {"EndpointArn": endpoint.arn}


@operation("UpdateEndpoint")
def update_endpoint(request: Request, app: App) -> Reply:
    endpoint = app.resources.get(JobKind.ENDPOINT, request["EndpointName"])
    config = _config_to_deploy(request, app)
    app.endpoints.update(
        endpoint.name,
        config.name,
        _instances(endpoint, config, app, fields.review(request.params, FIELDS)),
    )
    return {"EndpointArn": endpoint.arn}


@operation("DescribeEndpoint", for_jobs=True)
def describe_endpoint(request: Request, app: App) -> Reply:
    endpoint = app.resources.get(JobKind.ENDPOINT, request["EndpointName"])
    return description(viewer_of(request).resource(endpoint))


@operation("ListEndpoints", for_jobs=True)
def list_endpoints(request: Request, app: App) -> Reply:
    page, token = page_of_resources(request, app.resources.all(JobKind.ENDPOINT))
    return {"Endpoints": list(map(description, page)), "NextToken": token}


@operation("DeleteEndpoint")
def delete_endpoint(request: Request, app: App) -> Reply:
    app.endpoints.delete(request["EndpointName"])
    return {}


def description(endpoint: Resource) -> Reply:
    state = endpoint_state(endpoint)
    counts = Counter(instance.variant for instance in state.current)
    variants = [
        {
            "VariantName": name,
            "DeployedImages": [{"SpecifiedImage": instance.spec.image}],
            **dict.fromkeys(("CurrentWeight", "DesiredWeight"), instance.weight),
            **dict.fromkeys(("CurrentInstanceCount", "DesiredInstanceCount"), counts[name]),
        }
        for name, instance in {instance.variant: instance for instance in state.current}.items()
    ]
    return {
        "EndpointName": endpoint.name,
        "EndpointArn": endpoint.arn,
        "EndpointConfigName": state.config,
        "EndpointStatus": endpoint.status,
        "FailureReason": endpoint.failure_reason,
        "ProductionVariants": variants or None,
        "CreationTime": moment(endpoint.created),
        "LastModifiedTime": moment(endpoint.modified),
    }


def _config_to_deploy(request: Request, app: App) -> Resource:
    """An endpoint's owner can read its models' environments, so those must be theirs to read."""
    config = app.resources.get(CONFIG, request["EndpointConfigName"])
    for variant in config.request["ProductionVariants"]:
        viewer_of(request).require_no_secrets(app.resources.get(MODEL, variant["ModelName"]))
    return config


def _instances(
    endpoint: Resource, config: Resource, app: App, notices: list[str]
) -> list[EndpointInstance]:
    notices = [*notices, *fields.review(config.request, FIELDS)]
    variants = config.request["ProductionVariants"]
    refuse_repeats("ProductionVariants.VariantName", [each["VariantName"] for each in variants])
    counts = [each.get("InitialInstanceCount", 1) for each in variants]
    if sum(counts) > MAX_INSTANCES:
        raise BadRequest(f"An endpoint may have at most {MAX_INSTANCES} instances.")
    instances = [_instance(endpoint, variant, app, notices) for variant in variants]
    return [
        instance for instance, count in zip(instances, counts, strict=True) for _ in range(count)
    ]


def _instance(
    endpoint: Resource, variant: dict[str, Any], app: App, notices: list[str]
) -> EndpointInstance:
    context = RequestContext(endpoint.region, endpoint.owner, partial(app.resources.get, MODEL))
    spec = KINDS[JobKind.ENDPOINT].to_spec(variant | {"EndpointName": endpoint.name}, context)
    spec = structs.replace(spec, notices=[*spec.notices, *notices])
    return EndpointInstance(spec, variant.get("InitialVariantWeight", 1.0))


def _config_description(config: Resource) -> Reply:
    return config.request | {
        "EndpointConfigArn": config.arn,
        "CreationTime": moment(config.created),
    }
