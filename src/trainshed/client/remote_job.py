"""Reads a job, its log and its utilization through AWS's APIs, and changes nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import botocore.session
from botocore.exceptions import BotoCoreError, ClientError

from trainshed.client.aws_clients import local_client
from trainshed.client.connection import Connection
from trainshed.core.errors import UserError
from trainshed.core.job import LOG_GROUP
from trainshed.core.spec import S3Location
from trainshed.diagnosis.parsing.entries import LogEntry
from trainshed.diagnosis.parsing.excerpt import GAP

FIRST_LINES = 300
LAST_LINES = 10_000
MAX_PAGES = 20
RESOURCES = ("CPU", "Memory", "Disk", "GPU", "GPUMemory")
MAX_DATAPOINTS = 1400


class RemoteJob:
    """Reads one job, on AWS or here. Make it with `on_aws` or `here`."""

    def __init__(self, name: str, create_client: Callable[[str], Any]) -> None:
        self._name = name
        self._client = cache(create_client)
        self._group = LOG_GROUP
        self._streams: dict[str, str] = {}  # each with its host
        self._source_uris: list[str] = []
        self._lifetime = (datetime.now(UTC), datetime.now(UTC))  # from its creation to its end
        self.description: dict[str, Any] = {}
        self.problems: list[str] = []  # what couldn't be read, though the job itself could

    @classmethod
    def on_aws(cls, name: str, profile: str, region: str | None) -> "RemoteJob":
        session = botocore.session.Session(profile=profile)
        job = cls(name, lambda service: session.create_client(service, region_name=region))
        try:
            job.description = job._client("sagemaker").describe_training_job(TrainingJobName=name)
        except (BotoCoreError, ClientError) as error:
            raise UserError(f"Can't read the job {name}: {error}") from error
        del job.description["ResponseMetadata"]
        ended = job.description.get("TrainingEndTime", datetime.now(UTC))
        job._lifetime = job.description["CreationTime"], ended
        with job._optional("the log"):
            pages = job._client("logs").get_paginator("describe_log_streams")
            for page in pages.paginate(logGroupName=LOG_GROUP, logStreamNamePrefix=f"{name}/"):
                names = [stream["logStreamName"] for stream in page["logStreams"]]
                job._streams |= {n: n.partition("/")[2].rpartition("-")[0] for n in names}
        return job

    @classmethod
    def here(cls, name: str, connection: Connection) -> "RemoteJob":
        """Opens a job of any kind on our own server."""
        job = cls(name, lambda service: local_client(connection, service))
        job.description = connection.call("trainshed", "DescribeAsAws", name=name)
        job.description.pop("Tags", None)  # which AWS's descriptions don't have
        for member in job.description.keys() & {"CreationTime", "TrainingEndTime"}:
            job.description[member] = datetime.fromtimestamp(job.description[member], UTC)
        ours = connection.call("trainshed", "SummariseJob", name=name)
        created, ended = ours["created"], ours["ended"] or time.time()
        job._lifetime = datetime.fromtimestamp(created, UTC), datetime.fromtimestamp(ended, UTC)
        archive = ours["hyperparameters"].get("sagemaker_submit_directory", "").strip('"')
        job._source_uris = [archive, ours["channels"].get("code", "")]
        job._group = ours["log_group"]
        job._streams = {stream: host for host, stream in ours["log_streams"].items()}
        return job

    def log(self) -> list[LogEntry]:
        """Returns the start and the end of each host's stream, merged by time."""
        entries: list[LogEntry] = []
        with self._optional("the log"):
            for stream, host in self._streams.items():
                entries += self._ends_of(stream, host)
        return sorted(entries, key=lambda entry: entry.at or 0)

    def utilization(self) -> dict[str, dict[str, list[float]]]:
        """Returns the highest percentage of each period, by host and CloudWatch metric."""
        start, end = self._lifetime[0], self._lifetime[1] + timedelta(minutes=1)
        period = 60 * (int((end - start).total_seconds()) // 60 // MAX_DATAPOINTS + 1)
        utilization: dict[str, dict[str, list[float]]] = {}
        with self._optional("the resource use"):
            for host in dict.fromkeys(self._streams.values()):
                for metric in (f"{name}Utilization" for name in RESOURCES):
                    points = self._client("cloudwatch").get_metric_statistics(
                        Namespace=LOG_GROUP,
                        MetricName=metric,
                        Dimensions=[{"Name": "Host", "Value": f"{self._name}/{host}"}],
                        StartTime=start,
                        EndTime=end,
                        Period=period,
                        Statistics=["Maximum"],
                    )["Datapoints"]
                    if points := sorted(points, key=lambda point: point["Timestamp"]):
                        utilization.setdefault(host, {})[metric] = [
                            round(p["Maximum"], 1) for p in points
                        ]
        return utilization

    def source_files(self) -> Iterator[tuple[str, Any]]:
        """Yields the name and the stream of each object that holds a local job's code."""
        s3 = self._client("s3")
        in_s3 = (uri for uri in self._source_uris if uri.startswith("s3://"))
        for location in map(S3Location.parse, in_s3):
            with self._optional("the source"):
                pages = s3.get_paginator("list_objects_v2").paginate(
                    Bucket=location.bucket, Prefix=location.key
                )
                for key in filter(None, pages.search("Contents[].Key")):
                    body = s3.get_object(Bucket=location.bucket, Key=key)["Body"]
                    yield key.removeprefix(f"{location.key.rstrip('/')}/"), body

    def _ends_of(self, stream: str, host: str) -> list[LogEntry]:
        def page(**options: Any) -> Any:
            return self._client("logs").get_log_events(
                logGroupName=self._group, logStreamName=stream, **options
            )

        def as_entries(events: list[dict[str, Any]]) -> list[LogEntry]:
            return [LogEntry(event["message"], host, event["timestamp"] / 1000) for event in events]

        last: list[LogEntry] = []
        token: dict[str, str] = {}
        # A page may be empty with more behind it. Only an unchanged token marks the start.
        for _ in range(MAX_PAGES):
            reply = page(**token)
            last[:0] = as_entries(reply["events"])
            if reply["nextBackwardToken"] == token.get("nextToken"):
                return last
            if len(last) >= LAST_LINES:
                break
            token = {"nextToken": reply["nextBackwardToken"]}
        first = as_entries(page(startFromHead=True, limit=FIRST_LINES)["events"])
        first = [entry for entry in first if not last or (entry.at or 0) < (last[0].at or 0)]
        return [*first, LogEntry(GAP, host, first[-1].at if first else 0), *last]

    @contextmanager
    def _optional(self, what: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
            if code != "ResourceNotFoundException":  # as for a job that never started
                self.problems.append(f"Can't read {what}: {error}")
