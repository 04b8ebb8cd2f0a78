"""Handles InvokeEndpoint, and gives a model server's errors AWS's form."""

from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.app import App
from trainshed.aws_protocol.errors import AwsError, not_offered
from trainshed.aws_protocol.service import RUNTIME, Reply, Request, Service
from trainshed.controllers.endpoints.state import EndpointStatus
from trainshed.core.account import ACCOUNT_ID
from trainshed.core.errors import UserError
from trainshed.core.job import Job
from trainshed.core.masking import Mask
from trainshed.core.spec import JobKind
from trainshed.executor.invoke import NO_ANSWER, InvokeRequest, InvokeResponse
from trainshed.job_kinds.registry import kind_of

MAX_MESSAGE = 2048
_ATTRIBUTES = "x-amzn-sagemaker-custom-attributes"
_HEADERS = {
    "ContentType": "content-type",
    "Accept": "accept",
    "CustomAttributes": _ATTRIBUTES,
    "InferenceId": "x-amzn-sagemaker-inference-id",
}

service: Service[App] = Service(RUNTIME)


@service.operation("InvokeEndpoint")
def invoke_endpoint(request: Request, app: App) -> Reply:
    name = request["EndpointName"]
    if others := request.params.keys() - {"EndpointName", "Body", "TargetVariant", *_HEADERS}:
        raise not_offered(f"{min(others)} in InvokeEndpoint")
    headers = {header: request[member] for member, header in _HEADERS.items() if member in request}
    try:
        answered = app.endpoints.invoke(
            name, request.get("TargetVariant"), InvokeRequest(request["Body"], headers)
        )
    except UserError as error:
        raise AwsError("ValidationError", str(error)) from None
    if answered is None:
        endpoint = app.resources.find(JobKind.ENDPOINT, name)
        if endpoint and endpoint.status in (EndpointStatus.IN_SERVICE, EndpointStatus.UPDATING):
            raise AwsError(
                "ServiceUnavailable", f"The instances of {name} are starting again.", 503
            )
        status = f" It is {endpoint.status}." if endpoint else ""
        raise AwsError(
            "ValidationError", f"Endpoint {name} of account {ACCOUNT_ID} not found.{status}"
        )
    job, inference = answered
    if not 200 <= inference.status < 300:
        raise _model_error(job, inference, viewer_of(request).mask(job))
    return {
        "Body": inference.body,
        "ContentType": inference.headers.get("content-type"),
        "CustomAttributes": inference.headers.get(_ATTRIBUTES),
        "InvokedProductionVariant": job.spec.serving and job.spec.serving.variant,
    }


def _model_error(job: Job, inference: InvokeResponse, mask: Mask) -> AwsError:
    said = mask.text(inference.body[:MAX_MESSAGE].decode(errors="replace"))
    log_group = kind_of(job.spec).log_group(job.spec)
    group = f"arn:aws:logs:{job.spec.region}:{ACCOUNT_ID}:log-group:{log_group}"
    side = "client" if inference.status != NO_ANSWER and inference.status < 500 else "server"
    return AwsError(
        "ModelError",
        f'Received {side} error ({inference.status}) from primary with message "{said}". See '
        f"`trainshed logs {job.spec.name}` for more information.",
        424,
        details={
            "OriginalStatusCode": str(inference.status),
            "OriginalMessage": said,
            "LogStreamArn": group,
        },
    )
