"""Defines `trainshed interrupt`."""

import click

from trainshed.cli.common import (
    job_argument,
    open_job,
)


@click.command()
@job_argument
def interrupt(job: str) -> None:
    """Reclaim a spot job's hosts, as AWS may at any time.

    The job gets SIGTERM, and SIGKILL two minutes later. It then starts again on empty disks, with
    its checkpoints restored.
    """
    connection, job = open_job(job, exact=True)
    connection.call("trainshed", "InterruptJob", name=job)
    click.echo(f"Interrupted {job}. It will start again from its checkpoints.")
