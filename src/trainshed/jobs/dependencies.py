"""What all of a server's jobs share."""

from dataclasses import dataclass, field

from trainshed.backends.base import Backend
from trainshed.core.errors import Problem
from trainshed.jobs.queue import Queue
from trainshed.jobs.warm_pools import WarmPools
from trainshed.runtimes.provider import Runtimes
from trainshed.store.server_files import Address
from trainshed.store.store import Store


@dataclass(frozen=True)
class JobDependencies:
    store: Store
    backend: Backend
    address: Address
    runtimes: Runtimes
    queue: Queue
    warm_pools: WarmPools
    # The last that each running job met, by its id. A reply to HEAD has no room for the words.
    denials: dict[int, Problem] = field(default_factory=dict)
