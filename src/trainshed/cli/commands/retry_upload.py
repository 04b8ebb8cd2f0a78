"""Defines `trainshed retry-upload`."""

import click

from trainshed.cli.common import (
    describe_artifacts,
    job_argument,
    no_wait_option,
    open_job,
)
from trainshed.cli.job_ending import await_end
from trainshed.core.errors import UserError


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
    described = await_end(connection, job)
    if problem := describe_artifacts(connection, job).get("upload_problem"):
        raise UserError(problem)
    model = f" Its model is at {described['model_uri']}" if described["model_uri"] else ""
    click.echo(f"{job} is {described['status']}.{model}")
