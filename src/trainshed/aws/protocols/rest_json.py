"""Implements REST-JSON, for a service whose members are all in the JSON body."""

from trainshed.aws.messages import HttpRequest
from trainshed.aws.payload import Payload
from trainshed.aws.protocols.json_rpc import JsonProtocol
from trainshed.aws.service import BoundService


class RestJsonProtocol(JsonProtocol):
    """Speaks JSON, and takes the operation's name from the path."""

    def operation(self, service: BoundService, request: HttpRequest, payload: Payload) -> str:
        return request.path.removeprefix("/")
