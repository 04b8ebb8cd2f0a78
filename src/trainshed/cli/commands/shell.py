"""Defines `trainshed shell`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

import click

from trainshed.cli.common import (
    POLL_SECONDS,
    UNFINISHED,
    job_argument,
    open_job,
    summarize_job,
)
from trainshed.cli.job_ending import delete_job
from trainshed.core.errors import UserError

if TYPE_CHECKING:
    from trainshed.client.connection import Connection


@click.command()
@job_argument
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--host", default="algo-1", show_default=True, help="Which host.")
def shell(job: str, command: tuple[str, ...], host: str) -> None:
    """Open a shell in a job, with its files, network and environment.

    A job that has ended is set up again, with its code, channels and checkpoints, but not what it
    wrote. Nothing is kept from that copy. There, $TRAINSHED_COMMAND is what the job ran.
    """
    from trainshed.client.shell import children_of, is_idling, run_inside

    connection, job = open_job(job)
    connection.call("trainshed", "LocateHost", name=job, host=host)
    ended = summarize_job(connection, job)["status"] not in UNFINISHED
    with _copy_of(connection, job) if ended else nullcontext(job) as name:
        launcher = _await_host(connection, name, host, is_idling if ended else children_of)
        if ended and not command:
            again = 'eval "$TRAINSHED_COMMAND" runs its program. Nothing is kept.'
            click.echo(f"{job} has ended, so this is a new copy of it. {again}", err=True)
        status = run_inside(launcher, f"{job} {host}", command)
    raise SystemExit(status)


@contextmanager
def _copy_of(connection: "Connection", job: str) -> Iterator[str]:
    import signal

    from trainshed.client.connection import Refused

    for number in (signal.SIGHUP, signal.SIGTERM):  # a closed terminal must not leave it running
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    name = connection.call("trainshed", "RecreateJob", name=job)["name"]
    try:
        yield name
    finally:
        with suppress(Refused):  # the server deletes a copy that has stopped
            delete_job(connection, name, artifacts=False)


def _await_host(
    connection: "Connection", job: str, host: str, ready: Callable[[int], object]
) -> int:
    from trainshed.cli.output.progress import Progress
    from trainshed.supervisor.sandbox.namespaces import identity_of

    with Progress() as progress:
        while True:
            found = connection.call("trainshed", "LocateHost", name=job, host=host)
            pid: int | None = found["pid"]
            if pid and found["machine"] != identity_of("pid"):
                where = f"node {found['node']}" if found["node"] else "the server's machine"
                raise UserError(f"{host} is on {where}, and a shell must be opened from there.")
            if pid and ready(pid):
                return pid
            described = summarize_job(connection, job)
            if described["status"] not in UNFINISHED:
                raise UserError(described["failure_reason"] or f"{job} has just ended.")
            if described["secondary_status"] in ("Pending", "Downloading"):
                progress(described["message"])
            elif not pid and described["secondary_status"] == "Training":
                progress(f"Waiting for {host}, which is starting or has finished")
            time.sleep(POLL_SECONDS)
