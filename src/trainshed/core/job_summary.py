"""Defines what the server tells the commands about a job, in one shape for every kind."""

from typing import TypedDict


class Step(TypedDict):
    """Says when a job was in one secondary status."""

    name: str  # as people see it, which depends on the job's kind
    started: float
    ended: float | None


class JobRow(TypedDict):
    """Holds one entry of `trainshed ls --json`, so its keys are public."""

    name: str
    kind: str
    id: str
    shown_status: str
    status: str
    secondary_status: str
    owner: str | None
    nodes: dict[str, str]  # by host
    image: str
    instance_types: list[str]
    created: float
    started: float | None
    ended: float | None
    failure_reason: str | None


class JobSummary(JobRow):
    """Holds the reply to the internal call SummariseJob."""

    message: str  # what the job is doing, or how it ended
    status_line: str  # what `trainshed show` prints as the status
    steps: list[Step]
    log_group: str
    log_streams: dict[str, str]  # by host
    program: str | None
    command: list[str] | None
    environment: dict[str, str]
    hyperparameters: dict[str, str]
    channels: dict[str, str]  # each with its S3 URI, or its file system and folder
    checkpoints_uri: str | None
    final_metrics: dict[str, float]
    model_uri: str | None  # None: its kind makes no model
    pool_status: str | None
