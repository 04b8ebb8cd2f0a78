"""`stop`, `rm`, `interrupt` and `retry-upload`."""

import time
from typing import TYPE_CHECKING, Any

import click

from trainshed.cli.common import (
    POLL_SECONDS,
    UNFINISHED,
    complete_job,
    connect,
    describe_artifacts,
    describe_job,
    endpoint_of,
    job_argument,
    no_wait_option,
    open_job,
    open_jobs,
)
from trainshed.core.errors import UserError

if TYPE_CHECKING:
    from trainshed.client.connection import Connection


@click.command()
@job_argument
@no_wait_option
def stop(job: str, no_wait: bool) -> None:
    """Stop a job. It gets SIGTERM, and SIGKILL two minutes later."""
    from trainshed.cli.tuning import tuning_of

    connection, jobs = open_jobs(job, exact=True)
    if tuning := tuning_of(connection, jobs[0]):
        click.echo(f"{jobs[0]} is {tuning.stop(wait=not no_wait)}.")
        return
    statuses = {each: describe_job(connection, each)["TrainingJobStatus"] for each in jobs}
    if not (running := [each for each in jobs if statuses[each] in UNFINISHED]):
        raise UserError(f"{jobs[0]} has already ended: it is {statuses[jobs[0]]}.")
    for each in running:
        connection.call("trainshed", "StopJob", name=each)
        click.echo(f"Stopping {each}.")
    for each in [] if no_wait else running:
        click.echo(f"{each} is {_await_end(connection, each)['TrainingJobStatus']}.")
        if problem := describe_artifacts(connection, each).get("upload_problem"):
            click.echo(problem)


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
    described = {job: describe_job(connection, job) for job in tunings if not tunings[job]}
    for job in [] if force else described:
        if described[job]["TrainingJobStatus"] in UNFINISHED:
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


@click.command("retry-upload")
@job_argument
@no_wait_option
def retry_upload(job: str, no_wait: bool) -> None:
    """Upload the model that a failed upload left behind."""
    connection, job = open_job(job)
    connection.call("trainshed", "RetryUpload", name=job)
    if no_wait:
        click.echo(f"Uploading the model of {job}.")
        return
    described = _await_end(connection, job)
    if problem := describe_artifacts(connection, job).get("upload_problem"):
        raise UserError(problem)
    model = f" Its model is at {described['ModelArtifacts']['S3ModelArtifacts']}" * ("." not in job)
    click.echo(f"{job} is {described['TrainingJobStatus']}.{model}")


def delete_job(connection: "Connection", job: str, artifacts: bool) -> None:
    connection.call("trainshed", "StopJob", name=job, hurry=True)
    if _await_end(connection, job).get("WarmPoolStatus", {}).get("Status") == "Available":
        release = {"KeepAlivePeriodInSeconds": 0}
        connection.call(
            "sagemaker", "UpdateTrainingJob", TrainingJobName=job, ResourceConfig=release
        )
    if artifacts:
        connection.call("trainshed", "DeleteArtifacts", name=job)
    connection.call("trainshed", "DeleteJob", name=job)


def _await_end(connection: "Connection", job: str) -> dict[str, Any]:
    from trainshed.cli.output.progress import Progress

    with Progress() as progress:
        while (described := describe_job(connection, job))["TrainingJobStatus"] in UNFINISHED:
            if described["SecondaryStatus"] == "Uploading":
                progress(described["SecondaryStatusTransitions"][-1]["StatusMessage"])
            time.sleep(POLL_SECONDS)
    return described
