"""Implements the query protocol, for STS, IAM and CloudWatch."""

from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from trainshed.aws_protocol import xml
from trainshed.aws_protocol.errors import AwsError, WireError, WireErrorKind
from trainshed.aws_protocol.http import HttpRequest, HttpResponse
from trainshed.aws_protocol.payload import MAX_NESTING, Payload, nested_too_deeply
from trainshed.aws_protocol.protocols.base import Codes, Protocol, blame
from trainshed.aws_protocol.scalars import from_text
from trainshed.aws_protocol.service import BoundService, Reply
from trainshed.aws_protocol.service_models import ServiceModel, ShapeMember
from trainshed.aws_protocol.validation import validate

MAX_FIELDS = 20_000

_CODES: Codes = {
    WireErrorKind.UNSIGNED: ("MissingAuthenticationToken", 403),
    WireErrorKind.MALFORMED_AUTHORIZATION: ("IncompleteSignature", 400),
    WireErrorKind.MALFORMED_PRESIGNED_URL: ("IncompleteSignature", 400),
    WireErrorKind.UNSIGNED_HEADER: ("IncompleteSignature", 400),
    WireErrorKind.UNKNOWN_KEY: ("InvalidClientTokenId", 403),
    WireErrorKind.WRONG_SIGNATURE: ("SignatureDoesNotMatch", 403),
    WireErrorKind.CLOCK_SKEW: ("SignatureDoesNotMatch", 403),
    WireErrorKind.EXPIRED: ("SignatureDoesNotMatch", 403),
    WireErrorKind.NOT_OFFERED: ("InvalidAction", 400),
    WireErrorKind.MALFORMED_BODY: ("MalformedInput", 400),
    WireErrorKind.BODY_TOO_LARGE: ("RequestEntityTooLarge", 413),
    WireErrorKind.INVALID_PARAMETER: ("ValidationError", 400),
    WireErrorKind.DISK_FULL: ("InsufficientStorage", 507),
    WireErrorKind.INTERNAL: ("InternalFailure", 500),
}

# `A.member.1=x` as {"A": {"member": {"1": {None: "x"}}}}
Node = dict[str | None, Any]


class QueryProtocol(Protocol):
    """Reads parameters from a form, and replies in XML."""

    codes = _CODES

    def operation(self, service: BoundService, request: HttpRequest, payload: Payload) -> str:
        action = _fields(request, payload).get("Action")
        if not action:
            raise AwsError("MissingAction", "The request has no Action.")
        return action

    def parse(
        self, service: BoundService, operation: str, request: HttpRequest, payload: Payload
    ) -> dict[str, Any]:
        model = service.model
        assert model
        root: Node = {}
        for name, value in _fields(request, payload).items():
            if name in ("Action", "Version") or name.startswith("X-Amz-"):
                continue
            if name.count(".") >= MAX_NESTING:
                raise nested_too_deeply()
            node = root
            for part in name.split("."):
                node = node.setdefault(part, {})
            node[None] = value
        member = model.operations[operation].input
        params: dict[str, Any] = _read(model, member, root, operation)
        validate(model, model.shape(member), params)
        return params

    def serialize(self, service: BoundService, operation: str, reply: Reply) -> HttpResponse:
        model = service.model
        assert model
        output = model.operations[operation].output
        content = xml.element("ResponseMetadata", self._request_id_element)
        if output.result_wrapper:
            members = xml.write_members(model, model.shape(output), reply)
            content = xml.element(output.result_wrapper, members) + content
        namespace = model.metadata.xml_namespace
        return self._respond(200, xml.element(f"{operation}Response", content, namespace))

    def serialize_error(self, error: AwsError) -> HttpResponse:
        texts = {"Type": blame(error), "Code": error.code, "Message": error.message}
        return self._respond(
            error.status, self._wrap(xml.element("Error", xml.text_elements(texts)))
        )

    def _wrap(self, error: str) -> str:
        return xml.element("ErrorResponse", error + self._request_id_element)

    @cached_property
    def _request_id_element(self) -> str:
        return xml.element("RequestId", self.request_id)

    def _respond(self, status: int, document: str) -> HttpResponse:
        headers = {"content-type": "text/xml", "x-amzn-requestid": self.request_id}
        return HttpResponse(status, headers, document.encode())


class Ec2Protocol(QueryProtocol):
    """Writes errors in EC2's form, only so that its clients can read that it isn't offered."""

    def _wrap(self, error: str) -> str:
        request_id = xml.element("RequestID", self.request_id)
        return xml.element("Response", xml.element("Errors", error) + request_id)


def _fields(request: HttpRequest, payload: Payload) -> dict[str, str]:
    try:
        form = parse_qsl(
            payload.read().decode(),
            keep_blank_values=True,
            errors="strict",
            max_num_fields=MAX_FIELDS,
        )
    except ValueError:
        raise WireError(
            WireErrorKind.MALFORMED_BODY,
            f"The body is not a UTF-8 form of at most {MAX_FIELDS:,} fields.",
        ) from None
    return dict(request.query + form)


def _read(model: ServiceModel, member: ShapeMember, node: Node, path: str) -> Any:
    shape = model.shape(member)
    if shape.type == "structure":
        names = {inner.location_name or name: name for name, inner in shape.members.items()}
        values = {}
        for field, child in node.items():
            if field is None or field not in names:
                raise WireError(WireErrorKind.INVALID_PARAMETER, f"{path} has no member {field}.")
            name = names[field]
            values[name] = _read(model, shape.members[name], child, f"{path}.{field}")
        return values
    flattened = shape.flattened or member.flattened
    if shape.type == "list":
        items = _items(node, None if flattened else shape.member.location_name or "member", path)
        return [_read(model, shape.member, item, path) for item in items]
    if shape.type == "map":
        key, value = shape.key.location_name or "key", shape.value.location_name or "value"
        return {
            _read(model, shape.key, entry.get(key, {}), path): _read(
                model, shape.value, entry.get(value, {}), path
            )
            for entry in _items(node, None if flattened else "entry", path)
        }
    try:
        return from_text(shape, node[None])
    except (KeyError, ValueError):
        raise WireError(
            WireErrorKind.MALFORMED_BODY, f"{path} is not a valid {shape.type}."
        ) from None


def _items(node: Node, wrapper: str | None, path: str) -> list[Node]:
    if node == {None: ""}:
        return []
    try:
        numbered = node[wrapper] if wrapper else node
        return [numbered[str(number)] for number in range(1, len(numbered) + 1)]
    except KeyError:
        raise WireError(
            WireErrorKind.MALFORMED_BODY, f"{path} is not a list numbered from 1."
        ) from None
