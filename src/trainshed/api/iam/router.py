"""What every IAM operation does around its handler."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from trainshed.aws_protocol.errors import AwsError, not_offered
from trainshed.aws_protocol.service import Handler, Reply, Request, Service
from trainshed.iam.policies import MalformedPolicy
from trainshed.store.roles import RoleStore

service = Service[RoleStore]("iam")


def operation(name: str, *refuses: str) -> Callable[[Handler[RoleStore]], Handler[RoleStore]]:
    """Registers an IAM handler, and refuses requests that set a parameter in `refuses`.

    A job's own keys may only read and simulate.
    """

    def register(handler: Handler[RoleStore]) -> Handler[RoleStore]:
        @service.operation(name)
        def guarded(request: Request, roles: RoleStore) -> Reply:
            if request.caller.job and not name.startswith(("Get", "List", "Simulate")):
                raise AwsError("AccessDenied", f"A job's own keys can't call {name}.", 403)
            for parameter in filter(request.get, refuses):
                raise not_offered(f"{parameter} in {name}")
            try:
                return handler(request, roles)
            except MalformedPolicy as error:
                code = "InvalidInput" if name.startswith("Simulate") else "MalformedPolicyDocument"
                raise AwsError(code, str(error)) from None

        return handler

    return register


def no_such(what: str) -> AwsError:
    return AwsError("NoSuchEntity", f"{what} cannot be found.", 404)


def paged(request: Request, name: str, entries: Iterable[Any]) -> Reply:
    """Builds the reply for one page of `entries`, which it lists under `name`."""
    marker = request.get("Marker", "0")
    size = request.get("MaxItems", 100)
    if not (marker.isascii() and marker.isdigit() and len(marker) < 8):
        raise AwsError("InvalidInput", "Invalid Marker.")
    page = list(islice(entries, int(marker), int(marker) + size + 1))
    more = len(page) > size
    return {
        name: page[:size],
        "IsTruncated": more,
        "Marker": str(int(marker) + size) if more else None,
    }
