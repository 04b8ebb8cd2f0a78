"""Waits for a job to end, and deletes one, for the commands that need to."""

import time
from typing import TYPE_CHECKING, Any

from trainshed.cli.common import (
    POLL_SECONDS,
    UNFINISHED,
    describe_job,
)

if TYPE_CHECKING:
    from trainshed.client.connection import Connection


def delete_job(connection: "Connection", job: str, artifacts: bool) -> None:
    connection.call("trainshed", "StopJob", name=job, hurry=True)
    if await_end(connection, job).get("WarmPoolStatus", {}).get("Status") == "Available":
        release = {"KeepAlivePeriodInSeconds": 0}
        connection.call(
            "sagemaker", "UpdateTrainingJob", TrainingJobName=job, ResourceConfig=release
        )
    if artifacts:
        connection.call("trainshed", "DeleteArtifacts", name=job)
    connection.call("trainshed", "DeleteJob", name=job)


def await_end(connection: "Connection", job: str) -> dict[str, Any]:
    from trainshed.cli.output.progress import Progress

    with Progress() as progress:
        while (described := describe_job(connection, job))["TrainingJobStatus"] in UNFINISHED:
            if described["SecondaryStatus"] == "Uploading":
                progress(described["SecondaryStatusTransitions"][-1]["StatusMessage"])
            time.sleep(POLL_SECONDS)
    return described
