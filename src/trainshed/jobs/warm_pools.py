"""Warm pools. Every start is warm here, so what a pool keeps is its cache folder."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from trainshed.core.job import Job
from trainshed.jobs.errors import WrongStatus
from trainshed.store.jobs import NoSuchJob
from trainshed.store.store import Store


class WarmPools:
    """Passes a cache folder from an ended job to the next job with matching settings."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()

    def claim(self, job: Job) -> Path | None:
        """Returns the job's cache folder, taking over that of a matching pool if one is available.

        It returns None if there is no such pool, and the job asks for none of its own.
        """
        folder = self._store.home.pool_folder(job.id)
        if folder.exists():
            return folder
        with self._lock:
            for other in [] if job.spec.spot else self._store.jobs.with_warm_pool():
                if (other.spec.owner, other.spec.pool_key) != (job.spec.owner, job.spec.pool_key):
                    continue
                with suppress(NoSuchJob, FileNotFoundError):
                    with self._store.jobs.edit(other.id) as state:
                        if state.warm_pool:
                            state.warm_pool.released = state.modified = time.time()
                            state.warm_pool.reused_by = job.spec.name
                    return self._store.home.pool_folder(other.id).rename(folder)
        return folder if job.spec.keep_alive_seconds else None

    def keep_for(self, job: Job, seconds: int) -> None:
        """Changes how long the job's pool is kept after the job ends."""
        with self._lock, self._store.jobs.edit(job.id) as state:
            status = state.pool_status
            if state.warm_pool is None or status not in ("InUse", "Available"):
                has = f"its warm pool is {status}" if status else "it has no warm pool"
                raise WrongStatus(f"KeepAlivePeriodInSeconds of {job.spec.name} is fixed: {has}.")
            state.warm_pool.keep_alive_seconds = seconds
            state.modified = time.time()
            if state.pool_status == "Terminated":
                state.warm_pool.released = state.modified

    def abandoned_folders(self) -> list[Path]:
        """Lists the cache folders whose pools have expired."""
        with self._lock:
            if not (folders := list(self._store.home.warm_pools.glob("*"))):
                return []
            owners = [*self._store.jobs.unfinished(), *self._store.jobs.with_warm_pool()]
            kept = {self._store.home.pool_folder(job.id) for job in owners}
            return [folder for folder in folders if folder not in kept]
