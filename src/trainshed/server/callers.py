"""Finds out who has signed a request."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from trainshed.aws_protocol.service import Caller
from trainshed.config import Config
from trainshed.core.account import DEFAULT_ROLE_ARN
from trainshed.core.job import Credentials, Job
from trainshed.jobs.execution_role import permissions_of
from trainshed.jobs.service import JobService
from trainshed.store.store import Store


@dataclass(frozen=True)
class Callers:
    """Looks up an access key among the server's own, dry runs', users' and running jobs'."""

    server_keys: Credentials
    store: Store
    jobs: JobService
    current_config: Callable[[], Config]

    def find(self, access_key: str) -> Caller | None:
        """Returns whoever holds the access key, or None if nobody does."""
        if access_key == self.server_keys.access_key:
            return Caller(access_key, self.server_keys.secret_key, DEFAULT_ROLE_ARN)
        if dry_run := self.jobs.dry_runs.find(access_key):
            return Caller(access_key, dry_run.keys.secret_key, DEFAULT_ROLE_ARN, user=dry_run.user)
        if user := self.store.users.with_key(access_key):
            return Caller(access_key, user.keys.secret_key, DEFAULT_ROLE_ARN, user=user.name)
        if job := self.store.jobs.running_with_key(access_key):
            return self._job_caller(job)
        return None

    def _job_caller(self, job: Job) -> Caller:
        """Returns a caller that may do only what the job's execution role allows."""
        spec = job.spec
        permissions = permissions_of(self.store.roles, spec, partial(self.jobs.note_denial, job))
        only_s3 = self.current_config().no_internet_reason(spec) is not None
        return Caller(
            job.keys.access_key,
            job.keys.secret_key,
            spec.role_arn,
            spec.name,
            permissions.require,
            only_s3,
            spec.owner,
        )
