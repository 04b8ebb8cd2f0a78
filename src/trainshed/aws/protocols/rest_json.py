"""REST-JSON, for a service whose paths are its operations' names and whose members are all JSON."""

from trainshed.aws.messages import HttpRequest
from trainshed.aws.payload import Payload
from trainshed.aws.protocols.json_rpc import JsonProtocol
from trainshed.aws.service import BoundService


class RestJsonProtocol(JsonProtocol):
    def operation(self, service: BoundService, request: HttpRequest, payload: Payload) -> str:
        return request.path.removeprefix("/")
