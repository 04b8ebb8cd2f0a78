"""Ways into a job: its hosts' processes while it runs, and a copy of it once it has ended."""

import secrets

from msgspec import structs

from trainshed.core.job import Job
from trainshed.core.spec import Kind
from trainshed.executor.inspection import ProcessStack, Question, Whereabouts
from trainshed.jobs.errors import BadRequest, WrongStatus
from trainshed.jobs.service import Jobs

IDLE_SECONDS = 12 * 3600  # for a copy whose shell was killed before it could clear up


def locate(jobs: Jobs, job: Job, host: str) -> Whereabouts | None:
    """None until the host has started, and once it has ended."""
    names = [each.name for each in job.spec.hosts]
    if host not in names:
        raise BadRequest(f"{job.spec.name} has no host {host}, only {', '.join(names)}.")
    return jobs.ask(job, Question()).launchers.get(host)


def stacks(jobs: Jobs, job: Job) -> list[ProcessStack]:
    answer = jobs.ask(job, Question(stacks=True))
    if not answer.launchers:
        raise WrongStatus(f"{job.spec.name} is {job.state.phase}, so it has no processes.")
    order = [host.name for host in job.spec.hosts]
    return sorted(answer.stacks, key=lambda process: order.index(process.host))


def recreate(jobs: Jobs, job: Job, owner: str | None) -> str:
    """With the same image, code, channels and checkpoints, on new disks. Returns its name."""
    kind = Kind.TRAINING if job.spec.packs_model else Kind.PROCESSING
    name = kind.key(f"trainshed-shell-{secrets.token_hex(4)}")
    spec = structs.replace(
        job.spec,
        name=name,
        arn=job.spec.arn.removesuffix(job.spec.aws_name) + name,
        idle=True,
        parent=None,
        kind=kind,
        owner=owner,
        output=job.spec.output / name,
        max_run_seconds=IDLE_SECONDS,
        spot=False,
        max_wait_seconds=None,
        keep_alive_seconds=0,
        pool_key=name,
    )
    jobs.create(spec, job.request, {})
    return name
