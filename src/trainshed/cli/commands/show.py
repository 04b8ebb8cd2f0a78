"""Defines `trainshed show`."""

import time
from collections import Counter
from datetime import datetime
from typing import Any

import click

from trainshed.cli.common import (
    UNFINISHED,
    describe_artifacts,
    describe_job,
    job_argument,
    json_option,
    open_job,
    print_json,
)
from trainshed.util.units import count, format_duration, format_hosts, format_size

SHOWN_ARTIFACTS = 10


@click.command()
@job_argument
@json_option
def show(job: str, as_json: bool) -> None:
    """Show a job's status, settings and results.

    With --json, prints what DescribeTrainingJob returns, or its kind's own Describe.
    """
    from trainshed.cli.explain_input import local_findings
    from trainshed.cli.output.findings import print_findings
    from trainshed.cli.output.tables import print_fields
    from trainshed.cli.tuning import tuning_of

    connection, job = open_job(job)
    if tuning := tuning_of(connection, job):
        tuning.show(as_json)
        return
    if as_json:
        print_json(connection.call("trainshed", "DescribeAsAws", name=job))
        return
    described = describe_job(connection, job)
    reply = describe_artifacts(connection, job)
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
