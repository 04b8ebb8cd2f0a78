"""Commands that look at jobs or act on them."""

import time
from collections import Counter
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from trainshed.cli.common import (
    POLL_SECONDS,
    UNFINISHED,
    complete_job,
    connect,
    describe_job,
    endpoint_of,
    job_argument,
    json_option,
    no_wait_option,
    open_job,
    open_jobs,
    print_json,
    tuning_of,
)
from trainshed.model.errors import UserError
from trainshed.model.units import count, format_duration, format_hosts, format_size

if TYPE_CHECKING:
    from trainshed.client.connection import Connection

STATUSES = ("InProgress", "Stopping", "Completed", "Failed", "Stopped")
UNDER_WAY = ("Pending", "Training", "Running", "InService")  # what `ls` shows for InProgress
SHOWN_JOBS, SHOWN_ARTIFACTS = 30, 10


@click.command()
@click.argument("text", required=False)
@click.option(
    "--status", type=click.Choice((*STATUSES, *UNDER_WAY), case_sensitive=False), help="Only these."
)
@click.option("--all", "everything", is_flag=True, help=f"Not just the newest {SHOWN_JOBS}.")
@json_option
def ls(text: str | None, status: str | None, everything: bool, as_json: bool) -> None:
    """List jobs, newest first. TEXT keeps those with it in their name."""
    from trainshed.cli.tables import print_table

    shown = status if status in UNDER_WAY else None
    limit = None if everything or as_json or shown else SHOWN_JOBS + 1
    asked = "InProgress" if shown else status
    reply = connect().call("trainshed", "ListJobs", name_contains=text, status=asked, limit=limit)
    jobs = [job for job in reply["jobs"] if shown in (None, job["shown_status"])]
    if as_json:
        print_json(jobs)
    elif not jobs:
        hint = "No jobs yet. Start one with: trainshed run -- python launch.py"
        click.echo("No job matches." if text or status else hint)
    else:
        rows = [_row(job) for job in (jobs if everything else jobs[:SHOWN_JOBS])]
        header = ["NAME", "KIND", "OWNER", "STATUS", "CREATED", "TOOK", "INSTANCES"]
        for column, usual in ((2, "-"), (1, "training")):
            if all(row[column] == usual for row in rows):
                for row in (header, *rows):
                    del row[column]
        print_table(header, rows)
        if len(rows) < len(jobs):
            click.echo("There are older jobs: trainshed ls --all")


@click.command()
@job_argument
@json_option
def show(job: str, as_json: bool) -> None:
    """Show a job's status, settings and results.

    With --json, prints what DescribeTrainingJob returns, or its kind's own Describe.
    """
    from trainshed.cli.findings import print_findings
    from trainshed.cli.subjects import local_findings
    from trainshed.cli.tables import print_fields

    connection, job = open_job(job)
    if tuning := tuning_of(connection, job):
        tuning.show(as_json)
        return
    if as_json:
        print_json(connection.call("trainshed", "DescribeAsAws", name=job))
        return
    described = describe_job(connection, job)
    reply = _artifacts(connection, job)
    problem = [reply["upload_problem"]] if reply.get("upload_problem") else []
    ours = connection.call("trainshed", "SummariseJob", name=job)
    if ours["kind"] != "training":
        for step in described["SecondaryStatusTransitions"]:
            step["Status"] = step["Status"].replace("Training", "Running")
    first, status, *rest = _fields(described, reply["artifacts"])
    if ours["kind"] != "training":
        status = ("Status", [ours["shown_status"]])
    nodes = [f"{host} on {node}" for host, node in ours["nodes"].items()]
    owner = [ours["owner"]] if ours["owner"] else []
    print_fields([first, ("Owner", owner), status, *rest, ("Nodes", nodes), ("Upload", problem)])
    if findings := local_findings(connection, job)[0]:
        click.echo()
        print_findings(findings, as_json=False)


@click.command()
@job_argument
@no_wait_option
def stop(job: str, no_wait: bool) -> None:
    """Stop a job. It gets SIGTERM, and SIGKILL two minutes later."""
    connection, jobs = open_jobs(job)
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


@click.command()
@click.argument("jobs", nargs=-1, required=True, metavar="JOB...", shell_complete=complete_job)
@click.option("--artifacts", is_flag=True, help="Delete its model and output from S3 too.")
@click.option(
    "--force", is_flag=True, help="Even if it is running, or holds a model not yet in S3."
)
def rm(jobs: tuple[str, ...], artifacts: bool, force: bool) -> None:
    """Delete jobs, with their logs and metrics. An endpoint goes with its instances."""
    connection, meant = connect(), {typed: open_jobs(typed)[1] for typed in jobs}
    tunings = {job: tuning_of(connection, job) for found in meant.values() for job in found}
    described = {job: describe_job(connection, job) for job in tunings if not tunings[job]}
    for job in [] if force else described:
        if described[job]["TrainingJobStatus"] in UNFINISHED:
            raise UserError(f"{job} is still running. Stop it first, or add --force.")
        if _artifacts(connection, job).get("upload_problem"):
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
    connection, job = open_job(job)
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
    if problem := _artifacts(connection, job).get("upload_problem"):
        raise UserError(problem)
    model = f" Its model is at {described['ModelArtifacts']['S3ModelArtifacts']}" * ("." not in job)
    click.echo(f"{job} is {described['TrainingJobStatus']}.{model}")


def delete_job(connection: "Connection", job: str, artifacts: bool) -> None:
    connection.call("trainshed", "StopJob", name=job)
    if _await_end(connection, job).get("WarmPoolStatus", {}).get("Status") == "Available":
        release = {"KeepAlivePeriodInSeconds": 0}
        connection.call(
            "sagemaker", "UpdateTrainingJob", TrainingJobName=job, ResourceConfig=release
        )
    if artifacts:
        connection.call("trainshed", "DeleteArtifacts", name=job)
    connection.call("trainshed", "DeleteJob", name=job)


def _artifacts(connection: "Connection", job: str) -> dict[str, Any]:
    return connection.call("trainshed", "DescribeArtifacts", name=job)


def _await_end(connection: "Connection", job: str) -> dict[str, Any]:
    from trainshed.cli.progress import Progress

    with Progress() as progress:
        while (described := describe_job(connection, job))["TrainingJobStatus"] in UNFINISHED:
            if described["SecondaryStatus"] == "Uploading":
                progress(described["SecondaryStatusTransitions"][-1]["StatusMessage"])
            time.sleep(POLL_SECONDS)
    return described


def _row(job: dict[str, Any]) -> list[str]:
    now = time.time()
    started, ended = job.get("started"), job.get("ended")
    return [
        job["id"] if job["kind"] == "endpoint" else job["name"],
        job["kind"],
        job["owner"] or "-",
        job["shown_status"],
        f"{datetime.fromtimestamp(job['created']):%Y-%m-%d %H:%M}",
        format_duration((ended or now) - started) if started else "-",
        format_hosts(Counter(job["instance_types"])),
    ]


def _fields(job: dict[str, Any], artifacts: list[dict[str, Any]]) -> list[tuple[str, list[str]]]:
    resources, transitions = job["ResourceConfig"], job["SecondaryStatusTransitions"]
    instances: Counter[str] = Counter()
    for group in resources.get("InstanceGroups") or [resources]:
        instances[group["InstanceType"]] += group["InstanceCount"]
    given = job.get("HyperParameters", {})
    files = [f"{a['uri']} ({format_size(a['bytes'])})" for a in artifacts[:SHOWN_ARTIFACTS]]
    if len(artifacts) > SHOWN_ARTIFACTS:
        files.append(f"and {count(len(artifacts) - SHOWN_ARTIFACTS, 'more file')}")
    steps = [
        f"{step['Status']} {format_duration(step.get('EndTime', time.time()) - step['StartTime'])}"
        for step in transitions
        if step is not transitions[-1] or job["TrainingJobStatus"] in UNFINISHED
    ]
    return [
        ("Job", [job["TrainingJobName"]]),
        ("Status", [f"{job['TrainingJobStatus']}: {transitions[-1]['StatusMessage']}"]),
        ("Created", [f"{datetime.fromtimestamp(job['CreationTime']):%Y-%m-%d %H:%M:%S}"]),
        ("Time", [", ".join(steps)]),
        ("Image", [job["AlgorithmSpecification"]["TrainingImage"]]),
        ("Instances", [format_hosts(instances)]),
        (
            "Program",
            [given["sagemaker_program"].strip('"')] if "sagemaker_program" in given else [],
        ),
        ("Parameters", [f"{k} = {v}" for k, v in given.items() if not k.startswith("sagemaker_")]),
        ("Channels", [_channel(channel) for channel in job.get("InputDataConfig", [])]),
        ("Checkpoints", [job["CheckpointConfig"]["S3Uri"]] if "CheckpointConfig" in job else []),
        (
            "Metrics",
            [f"{m['MetricName']} = {m['Value']:g}" for m in job.get("FinalMetricDataList", [])],
        ),
        ("Artifacts", files or ([] if job["TrainingJobStatus"] in UNFINISHED else ["none"])),
    ]


def _channel(channel: dict[str, Any]) -> str:
    (source,) = channel["DataSource"].values()
    place = source.get("S3Uri") or f"{source['FileSystemId']}:{source['DirectoryPath']}"
    return f"{channel['ChannelName']} = {place}"
