"""Defines the services that the job service passes to its runners."""

from dataclasses import dataclass, field

from trainshed.backends.base import Backend
from trainshed.config import CurrentConfig
from trainshed.core.errors import Problem
from trainshed.jobs.queue import Queue
from trainshed.jobs.warm_pools import WarmPools
from trainshed.runtimes.provider import Runtimes
from trainshed.store.server_files import Address
from trainshed.store.store import Store


@dataclass(frozen=True)
class JobDependencies:
    """Holds what all of a server's runners share. Only code in `jobs/` reads it."""

    store: Store
    config: CurrentConfig
    backend: Backend
    address: Address
    runtimes: Runtimes
    queue: Queue
    warm_pools: WarmPools
    # Each running job's last IAM denial, by its id. It is kept because a 403 to HEAD has no body.
    denials: dict[int, Problem] = field(default_factory=dict)
