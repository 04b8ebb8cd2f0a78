"""Ways into a job: its hosts' processes while it runs, and a copy of it once it has ended."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct, structs

from trainshed.jobs.engine import Jobs
from trainshed.jobs.errors import BadRequest, WrongStatus
from trainshed.model.events import Stack
from trainshed.model.job import Job
from trainshed.model.workspace import HostFolder, Workspace
from trainshed.store.layout import Home
from trainshed.supervisor.meters import ProcessTree
from trainshed.supervisor.stacks import stack_of

IDLE_SECONDS = 12 * 3600  # for a copy whose shell was killed before it could clear up


class ProcessStack(Struct):
    host: str
    pid: int
    stack: Stack


def launcher_pid(home: Home, job: Job, host: str) -> int | None:
    """None until the host has started, and once it has ended."""
    names = [each.name for each in job.spec.hosts]
    if host not in names:
        raise BadRequest(f"{job.spec.name} has no host {host}, only {', '.join(names)}.")
    with suppress(FileNotFoundError, ValueError):
        return None if job.state.status.ended else int(_folder(home, job, host).pid.read_text())
    return None


def stacks(home: Home, job: Job) -> list[ProcessStack]:
    roots = {host.name: launcher_pid(home, job, host.name) for host in job.spec.hosts}
    if not any(roots.values()):
        raise WrongStatus(f"{job.spec.name} is {job.state.phase}, so it has no processes.")
    processes = [
        (h, pid) for h, root in roots.items() if root for pid in ProcessTree().pids(root)[1:]
    ]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda each: stack_of(each[1], _folder(home, job, each[0])), processes)
        return [
            ProcessStack(*each, stack)
            for each, stack in zip(processes, found, strict=True)
            if stack
        ]


def recreate(jobs: Jobs, job: Job) -> str:
    """With the same image, code, channels and checkpoints, on new disks. Returns its name."""
    name = f"trainshed-shell-{secrets.token_hex(4)}"
    spec = structs.replace(
        job.spec,
        name=name,
        arn=job.spec.arn.removesuffix(job.spec.name) + name,
        idle=True,
        output=job.spec.output / name,
        max_run_seconds=IDLE_SECONDS,
        spot=False,
        max_wait_seconds=None,
        keep_alive_seconds=0,
        pool_key=name,
    )
    jobs.create(spec, job.request | {"TrainingJobName": name}, {})
    return name


def _folder(home: Home, job: Job, host: str) -> HostFolder:
    return Workspace(home.attempt_folder(job.id, job.state.attempt.number)).host(host)
