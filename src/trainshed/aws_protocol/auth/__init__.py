"""Works out which key a request claims to be signed with, and checks whether it is."""

from trainshed.aws_protocol.auth import v2, v4
from trainshed.aws_protocol.auth.signature import Claim
from trainshed.aws_protocol.errors import Fault, WireError
from trainshed.aws_protocol.http import HttpRequest


def read_claim(request: HttpRequest) -> Claim:
    """Parses a request's signature from its Authorization header or its presigned URL."""
    authorization = request.headers.get("authorization")
    query = dict(request.query)
    if authorization is not None:
        scheme = v2 if authorization.startswith("AWS ") else v4
        claim: Claim = scheme.from_header(request, authorization)
        return claim
    if "X-Amz-Algorithm" in query or "X-Amz-Signature" in query:
        return v4.from_query(query)
    if "AWSAccessKeyId" in query:
        return v2.from_query(query)
    raise WireError(
        Fault.UNSIGNED,
        "Missing Authentication Token: every request must be signed. "
        "`trainshed env` prints the keys.",
    )
