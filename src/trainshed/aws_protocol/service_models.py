"""Loads the parts of botocore's service models that the protocols need.

They are read straight from botocore's own data. Its loader would honour AWS_DATA_PATH and
~/.aws/models, take 0.2 s to import, and keep megabytes of documentation in memory.
"""

import gzip
from functools import cache
from pathlib import Path

import botocore
import msgspec


class Namespace(msgspec.Struct):
    uri: str


class ShapeMember(msgspec.Struct, rename="camel"):
    """Describes a use of a shape in a structure, a list, a map or an operation."""

    shape: str = ""
    location: str | None = None
    location_name: str | None = None
    flattened: bool = False
    streaming: bool = False
    xml_attribute: bool = False
    xml_namespace: Namespace | None = None
    result_wrapper: str | None = None


class Shape(msgspec.Struct, rename="camel"):
    type: str
    members: dict[str, ShapeMember] = {}
    required: list[str] = []
    payload: str | None = None
    member: ShapeMember = msgspec.field(default_factory=ShapeMember)
    key: ShapeMember = msgspec.field(default_factory=ShapeMember)
    value: ShapeMember = msgspec.field(default_factory=ShapeMember)
    min: int | float | None = None
    max: int | float | None = None
    pattern: str | None = None
    enum: list[str] = []
    flattened: bool = False
    document: bool = False
    sensitive: bool = False
    timestamp_format: str | None = None


class Http(msgspec.Struct, rename="camel"):
    method: str = "POST"
    request_uri: str = "/"
    response_code: int = 200


class Operation(msgspec.Struct):
    name: str
    http: Http = msgspec.field(default_factory=Http)
    input: ShapeMember = msgspec.field(default_factory=ShapeMember)
    output: ShapeMember = msgspec.field(default_factory=ShapeMember)
    deprecated: bool = False


class Metadata(msgspec.Struct, rename="camel"):
    endpoint_prefix: str
    protocol: str
    protocols: list[str] = []
    signing_name: str | None = None
    xml_namespace: str | None = None


_NOTHING = Shape("structure")


class ServiceModel(msgspec.Struct):
    """Describes one AWS service's operations and shapes."""

    metadata: Metadata
    operations: dict[str, Operation]
    shapes: dict[str, Shape]

    @property
    def signing_name(self) -> str:
        return self.metadata.signing_name or self.metadata.endpoint_prefix

    def speaks(self, protocol: str) -> bool:
        return protocol == self.metadata.protocol or protocol in self.metadata.protocols

    def shape(self, member: ShapeMember) -> Shape:
        """Returns a member's shape.

        An operation's missing input or output is an empty structure.
        """
        return self.shapes[member.shape] if member.shape else _NOTHING


@cache
def load_model(service: str) -> ServiceModel:
    newest = max((Path(botocore.__file__).parent / "data" / service).glob("*/service-2.json*"))
    text = newest.read_bytes()
    if newest.suffix == ".gz":
        text = gzip.decompress(text)
    return msgspec.json.decode(text, type=ServiceModel)
