"""Works out which S3 operation a request means.

All of the model's operations take part, offered or not, and a query parameter that the chosen one
doesn't have is refused. So `DELETE /bucket?policy` can never be taken for `DELETE /bucket`.
"""

from dataclasses import dataclass
from functools import cache

from trainshed.aws_protocol.errors import AwsError, not_offered
from trainshed.aws_protocol.http import HttpRequest
from trainshed.aws_protocol.service_models import Operation, ServiceModel, load_model

# `x-id` is a label that some SDKs add; the rest belong to presigned URLs.
_ANY_OPERATION = {"x-id", "AWSAccessKeyId", "Signature", "Expires", "content-type", "content-md5"}
# These differ from other operations only by the host that they are sent to.
_OTHER_HOSTS = {"ListDirectoryBuckets", "WriteGetObjectResponse"}


@dataclass(frozen=True)
class _Route:
    operation: str
    needed_query: frozenset[str]
    needed_headers: frozenset[str]
    known_query: frozenset[str]


def split_path(request: HttpRequest) -> tuple[str, str]:
    """Returns the request's bucket and key, either of which may be empty."""
    bucket, _, key = request.path.removeprefix("/").partition("/")
    if not bucket and key:
        raise AwsError("InvalidURI", "Couldn't parse the specified URI: it has no bucket.")
    return bucket, key


def route(request: HttpRequest) -> str:
    """Returns the name of the S3 operation that a request means."""
    bucket, key = split_path(request)
    query = {name for name, _ in request.query if not name.lower().startswith("x-amz-")}
    query -= _ANY_OPERATION
    for candidate in _routes().get((request.method, bool(bucket), bool(key)), ()):
        if candidate.needed_query <= query and candidate.needed_headers <= request.headers.keys():
            if unknown := query - candidate.known_query:
                raise not_offered(f"?{min(unknown)} on {request.method} requests to this resource")
            return candidate.operation
    if query:
        raise not_offered(f"?{min(query)} on {request.method} requests to this resource")
    raise AwsError(
        "MethodNotAllowed", "The specified method is not allowed against this resource.", 405
    )


@cache
def _routes() -> dict[tuple[str, bool, bool], list[_Route]]:
    """Returns S3's routes, the most specific first.

    They are grouped by method, and by whether the path has a bucket and a key.
    """
    model = load_model("s3")
    routes: dict[tuple[str, bool, bool], list[_Route]] = {}
    for operation in model.operations.values():
        if not operation.deprecated and operation.name not in _OTHER_HOSTS:
            uri = operation.http.request_uri
            target = (operation.http.method, "{Bucket}" in uri, "{Key+}" in uri)
            routes.setdefault(target, []).append(_describe(model, operation))
    for group in routes.values():
        group.sort(key=lambda each: (-len(each.needed_query), -len(each.needed_headers)))
    return routes


def _describe(model: ServiceModel, operation: Operation) -> _Route:
    shape = model.shape(operation.input)

    def names(location: str, *, required: bool) -> frozenset[str]:
        return frozenset(
            member.location_name or name
            for name, member in shape.members.items()
            if member.location == location and (name in shape.required or not required)
        )

    literal = operation.http.request_uri.partition("?")[2]
    fixed = frozenset(pair.partition("=")[0] for pair in literal.split("&") if pair)
    return _Route(
        operation.name,
        needed_query=fixed | names("querystring", required=True),
        needed_headers=names("header", required=True),
        known_query=fixed | names("querystring", required=False),
    )
