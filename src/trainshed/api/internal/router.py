"""Registers our own operations, none of which a job's keys may call."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.app import App
from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.service import OWN_SERVICE, Handler, Reply, Request, Service
from trainshed.backends.cluster.backend import ClusterBackend
from trainshed.core.errors import UserError
from trainshed.core.job import Job
from trainshed.jobs.ownership import NotOwner
from trainshed.jobs.service import JobService
from trainshed.store.jobs import NoSuchJob
from trainshed.store.resources import NoSuchResource
from trainshed.store.store import Store


@dataclass(frozen=True)
class InternalContext:
    """Gives the handlers of our own operations the server's services."""

    app: App
    jobs: JobService
    store: Store
    cluster: ClusterBackend | None
    shut_down: Callable[[], None]

    def job(self, request: Request) -> Job:
        """Returns the job that the request names, and refuses anyone but an owner."""
        job = self.store.jobs.get(name_in(request))
        viewer_of(request).require_owner(job)
        return job

    def shown_job(self, request: Request) -> Job:
        """Returns the job that the request names, as the caller may see it."""
        return viewer_of(request).job(self.store.jobs.get(name_in(request)))


def name_in(request: Request) -> str:
    """Returns the request's `name` as text, since no botocore model validates these requests."""
    return str(request.get("name"))


service: Service[InternalContext] = Service(OWN_SERVICE)


def operation(
    name: str, *, for_users: bool = True
) -> Callable[[Handler[InternalContext]], Handler[InternalContext]]:
    """Registers a handler. A team's users may call it only if `for_users`."""

    def register(handler: Handler[InternalContext]) -> Handler[InternalContext]:
        @functools.wraps(handler)
        def guarded(request: Request, context: InternalContext) -> Reply:
            if request.caller.job:
                raise AwsError("AccessDeniedException", f"A job's own keys can't call {name}.")
            if request.caller.user and not for_users:
                raise AwsError(
                    "AccessDeniedException",
                    "Only whoever runs the server may do that, on its machine.",
                )
            try:
                return handler(request, context)
            except (NoSuchJob, NoSuchResource):
                raise AwsError("ValidationException", "Requested resource not found.") from None
            except NotOwner as error:
                raise AwsError("AccessDeniedException", str(error)) from None
            except UserError as error:
                raise AwsError("ValidationException", str(error)) from None

        return service.operation(name)(guarded)

    return register
