"""Decides which jobs may run now."""

import math
import threading
import time
from collections.abc import Sequence

from trainshed.config import Limits
from trainshed.core.plan import Gpu
from trainshed.util.units import count


class Queue:
    """Admits jobs in the order that they came, within the limits, and gives each GPU to one."""

    def __init__(self, gpus: Sequence[Gpu], default_max_jobs: float) -> None:
        self._default_max_jobs = default_max_jobs
        self._gpus = gpus
        self._lock = threading.RLock()
        self._limit = self._limit_per_user = 1.0
        self._owners: dict[int, str | None] = {}
        self._exempt: set[int] = set()
        self._waiting: dict[int, int] = {}  # job -> GPUs wanted
        self._turns: dict[int, threading.Event] = {}  # one each, so that a turn wakes one job
        self._running: dict[int, list[Gpu]] = {}

    def exempt(self, job_id: int) -> None:
        """Exempts a job that never ends, such as an endpoint's, from the limits on jobs."""
        self._exempt.add(job_id)

    def occupy(self, job_id: int, owner: str | None, gpus: list[Gpu]) -> None:
        """Counts a job that was already running when this server started."""
        with self._lock:
            self._running[job_id], self._owners[job_id] = gpus, owner

    def join(self, job_id: int, owner: str | None, gpus: int, limits: Limits) -> None:
        """Puts a job at the back of the queue."""
        with self._lock:
            self._waiting[job_id], self._owners[job_id] = gpus, owner
            self._turns[job_id] = threading.Event()
            self.set_limits(limits)
            self._admit()

    def has(self, job_id: int) -> bool:
        """Says whether the job has joined, and hasn't left since."""
        with self._lock:
            return job_id in self._owners

    def set_limits(self, limits: Limits) -> None:
        limit = limits.max_running_jobs or self._default_max_jobs
        per_user = limits.max_running_jobs_per_user or math.inf
        with self._lock:
            if (limit, per_user) != (self._limit, self._limit_per_user):
                self._limit, self._limit_per_user = limit, per_user
                self._admit()

    def wait(self, job_id: int, deadline: float) -> list[Gpu] | None:
        """Waits for the job's turn and returns its GPUs, or None if the wait ends without one."""
        if turn := self._turns.get(job_id):
            turn.wait(deadline - time.time())
        with self._lock:
            return self._running.get(job_id)

    def wait_reason(self, job_id: int) -> str:
        with self._lock:
            return self._limit_in_the_way(job_id) or "other jobs or endpoints have the GPUs"

    def withdraw(self, job_id: int) -> None:
        """Ends a job's wait. A job that is already running keeps its slot."""
        with self._lock:
            self._end_wait(job_id)
            self._admit()

    def leave(self, job_id: int) -> None:
        """Frees the job's slot and GPUs, or its place in the queue."""
        with self._lock:
            self._running.pop(job_id, None)
            self.withdraw(job_id)
            self._owners.pop(job_id, None)

    def _limit_in_the_way(self, job_id: int) -> str | None:
        owner, counted = self._owners.get(job_id), self._running.keys() - self._exempt
        if job_id in self._exempt:
            return None
        if sum(self._owners[other] == owner for other in counted) >= self._limit_per_user:
            running = count(int(self._limit_per_user), "running job")
            return f"{owner or 'its owner'} may have {running} (max_running_jobs_per_user)"
        if len(counted) >= self._limit:
            return f"{count(int(self._limit), 'job')} may run at once (max_running_jobs)"
        return None

    def _admit(self) -> None:
        # A job that waits for GPUs holds up later ones that want some too, and no others.
        gpus_spoken_for = False
        for job_id, wanted in list(self._waiting.items()):
            if self._limit_in_the_way(job_id):
                continue
            taken = {gpu.uuid for gpus in self._running.values() for gpu in gpus}
            free = [gpu for gpu in self._gpus if gpu.uuid not in taken]
            if wanted and (gpus_spoken_for or wanted > len(free)):
                gpus_spoken_for = True
                continue
            self._running[job_id] = free[:wanted]
            self._end_wait(job_id)

    def _end_wait(self, job_id: int) -> None:
        self._waiting.pop(job_id, None)
        if turn := self._turns.pop(job_id, None):
            turn.set()
