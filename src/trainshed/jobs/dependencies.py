"""What all of a server's jobs share."""

from dataclasses import dataclass, field

from trainshed.core.errors import Problem
from trainshed.executor.local import LocalBackend
from trainshed.jobs.backend import Site
from trainshed.jobs.queue import Queue
from trainshed.jobs.warm_pools import Pools
from trainshed.runtimes.provider import Runtimes
from trainshed.store.server_files import Address
from trainshed.store.store import Store


@dataclass(frozen=True)
class Services:
    store: Store
    backend: LocalBackend
    site: Site
    address: Address
    runtimes: Runtimes
    queue: Queue
    pools: Pools
    # The last that each running job met, by its id. A reply to HEAD has no room for the words.
    denials: dict[int, Problem] = field(default_factory=dict)
