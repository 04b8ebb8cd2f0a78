"""Defines `trainshed rm`."""

import click

from trainshed.cli.common import (
    UNFINISHED,
    complete_job,
    connect,
    describe_artifacts,
    endpoint_of,
    open_jobs,
    summarize_job,
)
from trainshed.cli.job_ending import delete_job
from trainshed.core.errors import UserError


@click.command()
@click.argument("jobs", nargs=-1, required=True, metavar="JOB...", shell_complete=complete_job)
@click.option("--artifacts", is_flag=True, help="Delete its model and output from S3 too.")
@click.option(
    "--force", is_flag=True, help="Even if it is running, or holds a model not yet in S3."
)
def rm(jobs: tuple[str, ...], artifacts: bool, force: bool) -> None:
    """Delete jobs, with their logs and metrics. An endpoint goes with its instances."""
    from trainshed.cli.tuning import tuning_of

    connection = connect()
    # Not `last` either: it would mean another job each time the command is repeated.
    meant = {typed: open_jobs(typed, exact=True, allow_last=False)[1] for typed in jobs}
    tunings = {job: tuning_of(connection, job) for found in meant.values() for job in found}
    described = {job: summarize_job(connection, job) for job in tunings if not tunings[job]}
    for job in [] if force else described:
        if described[job]["status"] in UNFINISHED:
            raise UserError(f"{job} is still running. Stop it first, or add --force.")
        if describe_artifacts(connection, job).get("upload_problem"):
            raise UserError(
                f"{job} holds the only copy of its model. Save it with `trainshed retry-upload "
                f"{job}`, or add --force."
            )
    for typed, (job, *_) in meant.items():
        if job != typed and (endpoint := endpoint_of(job)):
            connection.call("trainshed", "RemoveEndpoint", name=endpoint)
    for job, tuning in tunings.items():
        if tuning:
            tuning.delete(force)
        else:
            delete_job(connection, job, artifacts)
        click.echo(f"Deleted {job}.")
