"""`train` and `rerun`: jobs with no SDK."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainshed.cli.common import connect, job_argument, no_wait_option, open_job

if TYPE_CHECKING:
    from trainshed.client.transfers import Transfers

Command = Callable[..., None]
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _pairs(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for name, equals, _ in pairs:
        if not (name and equals):
            raise click.BadParameter(f"it takes {option.metavar}, and {name!r} isn't that.")
        if sum(other == name for other, _, _ in pairs) > 1:
            raise click.BadParameter(f"{name} is given twice.")
    return {name: value for name, _, value in pairs}


def _pairs_option(flag: str, name: str, metavar: str, text: str) -> Callable[[Command], Command]:
    complete = _complete_path if metavar.endswith("PATH") else None
    return click.option(
        flag,
        name,
        multiple=True,
        callback=_pairs,
        metavar=metavar,
        help=text,
        shell_complete=complete,
    )


def _complete_path(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    from glob import escape, glob

    name, equals, start = typed.rpartition("=")
    return [name + equals + path for path in glob(f"{escape(start)}*")]


hyperparameters_option = _pairs_option(
    "--hp",
    "hyperparameters",
    "NAME=VALUE",
    "The script gets --NAME VALUE or, for one letter, -N VALUE.",
)


@click.command()
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_pairs_option("--input", "inputs", "NAME=PATH", "A channel: a folder, a file or an s3:// URI.")
@hyperparameters_option
@click.option("--out", type=click.Path(path_type=Path), help="Unpack the model here.")
@click.option("--framework", metavar="NAME[:VERSION]", help="Such as pytorch:2.3 or sklearn.")
@click.option("--image", metavar="URI", help="Or any image.")
@click.option("--python", type=click.Path(), help="Or this interpreter. Default: the active one.")
@click.option("--hosts", type=click.IntRange(1), default=1, help="How many hosts run it.")
@click.option("--launcher", type=click.Choice(["torchrun", "mpi"]), help="What starts its ranks.")
@click.option("--instance-type", help="Default: one as large as this machine.")
@click.option("--source", type=_FOLDER, help="The folder of code. Default: the current one.")
@_pairs_option("--metric", "metrics", "NAME=REGEX", "A metric to collect from the output.")
@_pairs_option("--env", "environment", "NAME=VALUE", "A variable for the script.")
@click.option("--name", help="The job's name. Default: the script's, and the time.")
@click.option("--print-launcher", is_flag=True, help="Only print the SDK code for this job.")
@no_wait_option
def train(
    framework: str | None,
    image: str | None,
    python: str | None,
    name: str | None,
    print_launcher: bool,
    no_wait: bool,
    **given: Any,
) -> None:
    """Run an ordinary script as a job, with no SDK.

    In the job, the paths of --input lead to its channels, and what is saved at --out becomes its
    model, so the script needs no change. Ctrl-C stops it.

    \b
      trainshed train train.py --input train=./data --hp epochs=3 --out ./model
    """
    import os
    import shutil

    from trainshed.cli.follow import attend
    from trainshed.cli.output.progress import Progress
    from trainshed.client import local_script
    from trainshed.client.launcher_code import launcher_code
    from trainshed.client.out_folder import OutFolder
    from trainshed.client.transfers import Transfers
    from trainshed.core.spec import S3Location
    from trainshed.runtimes.image_aliases import find_release
    from trainshed.runtimes.image_uri import LOCAL_PYTHON
    from trainshed.store.layout import Home

    if sum(map(bool, (framework, image, python))) > 1:
        raise click.UsageError("Give only one of --framework, --image and --python.")
    if no_wait and given["out"]:
        raise click.UsageError("--out needs the job's end, so it can't go with --no-wait.")
    if python and not shutil.which(python):
        raise click.UsageError(f"--python: {python} isn't a program.")
    release = find_release(framework) if framework else None
    python = os.path.abspath(shutil.which(python or "") or local_script.current_python())
    given["source"] = given["source"] or local_script.default_source(given["script"])
    given["instance_type"] = (
        given["instance_type"] or local_script.instance_type_like_this_machine()
    )
    job = local_script.LocalScript(
        image=release.image if release else image or LOCAL_PYTHON + python, **given
    )
    if print_launcher:
        click.echo(launcher_code(job, release))
        return
    connection, code = connect(), local_script.code_for(job.source, job.places(), job.image)
    for note in code.notes():
        click.echo(note, err=True)
    with Progress() as progress:
        transfers = Transfers(connection, progress)
        request = job.request(name, code, transfers)
    name = request["TrainingJobName"]
    create = partial(connection.call, "sagemaker", "CreateTrainingJob", **request)
    described = attend(connection, name, create, wait=not no_wait)
    if described and job.out:
        model = S3Location.parse(described["ModelArtifacts"]["S3ModelArtifacts"])
        out = OutFolder(job.out, code, job.local_inputs, Home.from_environment())
        with progress:
            out.receive(name, model, transfers)
        for result in out.results:
            click.echo(result)
        for warning in out.warnings:
            click.echo(warning, err=True)


@click.command()
@job_argument
@hyperparameters_option
@click.option("--source", type=_FOLDER, help="Take the code from this folder.")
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
    from trainshed.cli.follow import attend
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

    attend(connection, request["TrainingJobName"], create, wait=not no_wait)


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
