"""Waits for a job to end, and deletes one, for the commands that need to."""

import time
from typing import TYPE_CHECKING

from trainshed.cli.common import (
    POLL_SECONDS,
    UNFINISHED,
    summarize_job,
)
from trainshed.core.job_summary import JobSummary

if TYPE_CHECKING:
    from trainshed.client.connection import Connection


def delete_job(connection: "Connection", job: str, artifacts: bool) -> None:
    connection.call("trainshed", "StopJob", name=job, hurry=True)
    if await_end(connection, job)["pool_status"] == "Available":
        release = {"KeepAlivePeriodInSeconds": 0}
        connection.call(
            "sagemaker", "UpdateTrainingJob", TrainingJobName=job, ResourceConfig=release
        )
    if artifacts:
        connection.call("trainshed", "DeleteArtifacts", name=job)
    connection.call("trainshed", "DeleteJob", name=job)


def await_end(connection: "Connection", job: str) -> JobSummary:
    from trainshed.cli.output.progress import Progress

    with Progress() as progress:
        while (described := summarize_job(connection, job))["status"] in UNFINISHED:
            if described["secondary_status"] == "Uploading":
                progress(described["message"])
            time.sleep(POLL_SECONDS)
    return described
