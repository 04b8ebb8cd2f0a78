"""The interface that every job kind implements. See docs/internals/adding-a-job-kind.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, NoReturn

from trainshed.core.containers import container_hosts, container_of, instance_of
from trainshed.core.evidence import JobTraits
from trainshed.core.job import Job, LogStreamName, SecondaryStatus, Status
from trainshed.core.spec import Channel, Host, JobKind, JobSpec, S3Location, S3Source
from trainshed.store.resources import Resource
from trainshed.util.timestamps import moment

Json = dict[str, Any]


def _no_model(name: str) -> NoReturn:
    raise AssertionError("This kind of job names no model.")


@dataclass(frozen=True)
class RequestContext:
    """Holds what a request leaves unsaid: who sent it where, and what its model names mean."""

    region: str
    owner: str | None
    find_model: Callable[[str], Resource] = _no_model


class Artifact(NamedTuple):
    """An input or an output of a job, as experiments show it."""

    uri: str
    media_type: str | None = None


class Lineage(NamedTuple):
    """What a job's trial component records, beside its instance type and count."""

    parameters: dict[str, str | int]
    inputs: dict[str, Artifact]
    outputs: dict[str, Artifact]


class KindDefinition(ABC):
    """Answers every question whose answer depends on a job's kind.

    The defaults suit a job that runs a program to its end, so a kind overrides only what differs.
    """

    kind: ClassVar[JobKind]
    # It runs until it is stopped, so it takes no place in the queue and has nothing to upload.
    is_service: ClassVar[bool] = False
    needs_sandbox: ClassVar[bool] = False
    # Its result folders bear its name. Others may hold other data, and are never deleted for it.
    owns_result_folders: ClassVar[bool] = False
    # It has hyperparameters, metrics and source code to show, and can be rerun.
    trains: ClassVar[bool] = False
    # Its Stop operation sends SIGINT, in place of SIGTERM.
    stops_with_sigint: ClassVar[bool] = False
    # The argument that tells an image's entry point what to do. None: the image's own arguments.
    image_argument: ClassVar[str | None] = None

    @abstractmethod
    def to_spec(self, request: Json, context: RequestContext) -> JobSpec:
        """Turns a request that fits botocore's model into a spec, or raises BadRequest."""

    def describe(self, job: Job) -> Json:
        """Returns the reply to the kind's Describe operation."""
        spec, state, title = job.spec, job.state, self.kind.title()
        return job.request | {
            f"{title}JobName": spec.aws_name,
            f"{title}JobArn": spec.arn,
            f"{title}JobStatus": str(state.status),
            f"{title}StartTime": moment(state.started),
            f"{title}EndTime": moment(state.ended),
            "CreationTime": moment(state.created),
            "LastModifiedTime": moment(state.modified),
            "FailureReason": state.failure_reason,
        }

    def shown_status(self, job: Job) -> str:
        """Returns the one word that `ls` and the console show as the job's status."""
        if job.state.status is not Status.IN_PROGRESS:
            return str(job.state.status)
        return self.secondary_status_name(job.state.secondary_status)

    def secondary_status_name(self, status: SecondaryStatus) -> str:
        """Names a secondary status for people. It is stored as Training whatever the job does."""
        if status is SecondaryStatus.TRAINING and not self.trains:
            return "Running"
        return str(status)

    def log_group(self, spec: JobSpec) -> str:
        """Returns the name of the job's CloudWatch log group."""
        return f"/aws/sagemaker/{self.kind.title()}Jobs"

    def log_stream(self, job: Job, host: str) -> str:
        """Returns the name of one host's CloudWatch log stream."""
        return f"{job.spec.aws_name}/{host}-{int(job.state.created)}"

    def log_streams(self, job: Job) -> dict[str, LogStreamName]:
        """Maps each of the job's hosts, or each container of each, to its log group and stream."""
        group, streams = self.log_group(job.spec), {}
        for host in container_hosts(job.spec):
            parts = (self.log_stream(job, instance_of(host.name)), container_of(host.name))
            streams[host.name] = LogStreamName(group, "/".join(filter(None, parts)))
        return streams

    @abstractmethod
    def result_folders(self, spec: JobSpec) -> list[S3Location]:
        """Lists the folders in S3 where the job's results go."""

    def is_result(self, spec: JobSpec, uri: str) -> bool:
        """Says whether an object has a name that one of the job's results could have."""
        return any(uri.startswith(str(folder / "")) for folder in self.result_folders(spec))

    def lineage(self, job: Job) -> Lineage | None:
        """Returns what experiments record of the job, or None if they don't track the kind."""
        return None

    def config_files(self, spec: JobSpec, host: Host, interface: str) -> dict[str, object]:
        """Returns one host's JSON files, by their paths from /opt/ml/input/config."""
        groups = {member.group: member.instance_type for member in spec.hosts}
        return {
            "hyperparameters.json": spec.hyperparameters,
            "inputdataconfig.json": {
                channel.name: _channel_config(channel)
                for channel in spec.channels
                if channel.reaches(host)
            },
            "resourceconfig.json": {
                "current_host": host.name,
                "current_instance_type": host.instance_type,
                "current_group_name": host.group,
                "hosts": sorted(member.name for member in spec.hosts),
                "instance_groups": [
                    {
                        "instance_group_name": group,
                        "instance_type": instance_type,
                        "hosts": sorted(each.name for each in spec.hosts if each.group == group),
                    }
                    for group, instance_type in groups.items()
                ],
                "network_interface_name": interface,
            },
        }

    def require_program(self, spec: JobSpec, image_has_program: bool) -> None:  # noqa: B027
        """Raises BadRequest if neither the request nor the image says what to run."""

    def advice(self, spec: JobSpec) -> JobTraits:
        """Returns how diagnosis must reword its fixes, which are written for a training script."""
        return JobTraits(serves=spec.serving is not None)


def _channel_config(channel: Channel) -> dict[str, str]:
    sharded = isinstance(channel.source, S3Source) and channel.source.sharded
    return {
        **({"ContentType": channel.content_type} if channel.content_type else {}),
        "TrainingInputMode": channel.mode,
        "S3DistributionType": "ShardedByS3Key" if sharded else "FullyReplicated",
        "RecordWrapperType": "RecordIO" if channel.record_io else "None",
    }
