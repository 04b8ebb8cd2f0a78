"""Works out which key a request claims to be signed with, and checks whether it is."""

from trainshed.aws_protocol.auth import v2, v4
from trainshed.aws_protocol.auth.signature import ParsedSignature
from trainshed.aws_protocol.errors import WireError, WireErrorKind
from trainshed.aws_protocol.http import HttpRequest


def parse_signature(request: HttpRequest) -> ParsedSignature:
    """Parses a request's signature from its Authorization header or its presigned URL."""
    authorization = request.headers.get("authorization")
    query = dict(request.query)
    if authorization is not None:
        scheme = v2 if authorization.startswith("AWS ") else v4
        parsed_signature: ParsedSignature = scheme.from_header(request, authorization)
        return parsed_signature
    if "X-Amz-Algorithm" in query or "X-Amz-Signature" in query:
        return v4.from_query(query)
    if "AWSAccessKeyId" in query:
        return v2.from_query(query)
    raise WireError(
        WireErrorKind.UNSIGNED,
        "Missing Authentication Token: every request must be signed. "
        "`trainshed env` prints the keys.",
    )
