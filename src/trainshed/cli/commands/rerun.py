"""Defines `trainshed rerun`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainshed.cli.common import job_argument, no_wait_option, open_job
from trainshed.cli.job_options import FOLDER, hyperparameters_option

if TYPE_CHECKING:
    from trainshed.client.transfers import Transfers


@click.command()
@job_argument
@hyperparameters_option
@click.option("--source", type=FOLDER, help="Take the code from this folder.")
@click.option("--instance-type", help="Run on this type.")
@click.option(
    "--resume/--fresh",
    default=None,
    help="Start from a copy of its checkpoints, or from none. Default: resume unless it Completed.",
)
@no_wait_option
def rerun(
    job: str,
    hyperparameters: dict[str, str],
    source: Path | None,
    instance_type: str | None,
    resume: bool | None,
    no_wait: bool,
) -> None:
    """Run a job again, with changes.

    The new job has a checkpoint folder of its own, so the first job's checkpoints don't change.

    \b
      trainshed rerun last --hp epochs=10 --source .
    """
    from trainshed.cli.follow import start_and_follow
    from trainshed.cli.output.progress import Progress
    from trainshed.core.rerun import changed_request

    connection, job = open_job(job)
    reply = connection.call("trainshed", "DescribeRequest", name=job)
    request = changed_request(reply["request"], reply["next_name"], hyperparameters, instance_type)
    if source:
        from trainshed.client.transfers import Transfers

        with Progress() as progress:
            _replace_code(request, source, transfers := Transfers(connection, progress))
        for note in transfers.notes:
            click.echo(note, err=True)

    def create() -> None:
        started = connection.call("trainshed", "RerunJob", name=job, request=request, resume=resume)
        for notice in started["notices"] if no_wait else []:  # or else its log shows them
            click.echo(notice)

    start_and_follow(connection, request["TrainingJobName"], create, wait=not no_wait)


def _replace_code(request: dict[str, Any], folder: Path, transfers: "Transfers") -> None:
    from trainshed.client.local_script import ScriptPaths, code_for
    from trainshed.core.account import LOCAL_BUCKET
    from trainshed.core.rerun import code_uri, set_code_uri
    from trainshed.core.spec import S3Location

    old = S3Location.parse(code_uri(request))
    places = ScriptPaths.of(request.get("Environment", {}))
    code = code_for(folder, places, request["AlgorithmSpecification"]["TrainingImage"])
    transfers.notes += code.notes()
    # An estimator's `dependencies` are in its archive, and not in its source_dir.
    from_sdk = not request["OutputDataConfig"]["S3OutputPath"].startswith(f"s3://{LOCAL_BUCKET}/")
    if old.key.endswith(".tar.gz"):
        new = transfers.send_archive(code, places.links(), old if from_sdk else None)
    else:
        new = transfers.send_loose(code)
    set_code_uri(request, str(new))
