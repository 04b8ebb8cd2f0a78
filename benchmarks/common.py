import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import structs
from support.server import CACHE, Server

from trainshed.store.database import Database
from trainshed.store.jobs import JobStore
from trainshed.store.layout import Home
from trainshed.store.server_files import new_keys
from trainshed.util.file_trees import remove_tree


@contextmanager
def scratch() -> Iterator[Path]:
    """Yields a temporary folder on the repository's disk, because /tmp may be memory."""
    CACHE.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="bench-", dir=CACHE))
    try:
        yield folder
    finally:
        remove_tree(folder)


@contextmanager
def running_server() -> Iterator[Server]:
    with scratch() as home:
        server = Server(home).start()
        try:
            yield server
        finally:
            server.close()


def copy_job(server: Server, name: str, times: int) -> None:
    """Copies a job's record straight into the store, since running jobs isn't measured."""
    database = Database(Home(server.home).database)
    database._writer.execute("PRAGMA synchronous = OFF")
    records = JobStore(database)
    job = records.get(name)
    for number in range(times):
        spec = structs.replace(job.spec, aws_name=f"copy-{number}")
        records.add(spec, job.request, new_keys(), job.state, {})
    database.close()


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def report(what: str, ours: float, peer: float, peer_name: str, unit: str = "s") -> None:
    figures = f"{ours:8.2f} {unit:2}{peer:8.2f} {unit:2}{ours / peer:8.2f}"
    print(f"{what:58}{figures}  {peer_name}", flush=True)
