"""Implements REST-JSON, for a service whose members are all in the JSON body."""

from trainshed.aws_protocol.http import HttpRequest
from trainshed.aws_protocol.payload import Payload
from trainshed.aws_protocol.protocols.json_rpc import JsonProtocol
from trainshed.aws_protocol.service import BoundService


class RestJsonProtocol(JsonProtocol):
    """Speaks JSON, and takes the operation's name from the path."""

    def operation(self, service: BoundService, request: HttpRequest, payload: Payload) -> str:
        return request.path.removeprefix("/")
