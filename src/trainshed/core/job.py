"""Defines a job's record: what was asked for, and how far the job has come."""

import time
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct, field

from trainshed.core.events import Fault, FileReady, HostExited, Stage, Stalled, StopReason
from trainshed.core.findings import Finding
from trainshed.core.plan import Gpu
from trainshed.core.spec import JobSpec, S3Location

LOG_GROUP = "/aws/sagemaker/TrainingJobs"


class Status(StrEnum):
    """Lists SageMaker's statuses of a job."""

    IN_PROGRESS = "InProgress"
    STOPPING = "Stopping"
    COMPLETED = "Completed"
    FAILED = "Failed"
    STOPPED = "Stopped"

    @property
    def ended(self) -> bool:
        return self not in (Status.IN_PROGRESS, Status.STOPPING)


class SecondaryStatus(StrEnum):
    """Lists SageMaker's secondary statuses. Every kind of job runs its program in TRAINING."""

    STARTING = "Starting"
    PENDING = "Pending"
    DOWNLOADING = "Downloading"
    TRAINING = "Training"
    UPLOADING = "Uploading"
    STOPPING = "Stopping"
    INTERRUPTED = "Interrupted"
    RESTARTING = "Restarting"
    COMPLETED = "Completed"
    FAILED = "Failed"
    STOPPED = "Stopped"
    MAX_RUN_EXCEEDED = "MaxRuntimeExceeded"
    MAX_WAIT_EXCEEDED = "MaxWaitTimeExceeded"


class EndReason(StrEnum):
    """Says why an attempt ended. It decides the status, the message and whether another follows."""

    COMPLETED = "completed"
    PROGRAM_FAILED = "program-failed"
    LIMIT_EXCEEDED = "limit-exceeded"
    BAD_INPUT = "bad-input"
    UPLOAD_FAILED = "upload-failed"
    INTERNAL_ERROR = "internal-error"
    NO_CAPACITY = "no-capacity"
    TOO_LARGE = "too-large"
    STOPPED = "stopped"
    MAX_RUN = "max-run"
    MAX_WAIT = "max-wait"
    INTERRUPTED = "interrupted"


class Transition(Struct):
    secondary_status: SecondaryStatus = field(name="phase")
    message: str
    started: float
    ended: float | None = None


class Attempt(Struct):
    """Records one run of the job's hosts. A retry or a spot interruption starts another."""

    number: int = 1
    # Events before this byte have been applied.
    event_log_offset: int = field(default=0, name="spool_offset")
    node_offsets: list[int] = []  # the same, for the event log of each of its nodes
    nodes: dict[str, str] = {}  # by host
    gpus: list[Gpu] = []
    runtime_prefix: str | None = None
    training_started: float | None = None
    stop_reason: StopReason | None = None
    exits: list[HostExited] = []  # in the order that they happened
    faults: list[Fault] = []
    finished: float | None = None  # when the supervisor had done all its work
    upload_only: bool = False
    model_saved: bool = False
    serving: bool = False  # its model has answered a ping
    last_event: float | None = None
    stalls: dict[str, Stalled] = {}  # by host, until it prints again
    unsent: list[FileReady] = []  # checkpoints that S3 has refused so far
    held_deletes: list[S3Location] = []  # they wait for those, which may be their successors

    @property
    def upload_fault(self) -> Fault | None:
        """Returns the fault that an upload met, if any. The hosts' disks are then kept."""
        return next((fault for fault in self.faults if fault.stage is Stage.UPLOAD), None)


class WarmPool(Struct):
    """Records how long a job's warm pool is kept, and what became of it."""

    keep_alive_seconds: int
    retained_since: float | None = None
    released: float | None = None
    reused_by: str | None = None

    @property
    def available_until(self) -> float | None:
        if self.retained_since is None or self.released is not None:
            return None
        return self.retained_since + self.keep_alive_seconds

    @property
    def status(self) -> str:
        """Returns SageMaker's WarmPoolStatus as it is now."""
        if self.reused_by:
            return "Reused"
        if self.retained_since is None and self.released is None:
            return "InUse"
        return "Available" if (self.available_until or 0) > time.time() else "Terminated"


class FinalMetric(Struct):
    value: float
    at: float


class JobState(Struct):
    """Holds the part of a job's record that changes."""

    created: float
    modified: float
    status: Status = Status.IN_PROGRESS
    transitions: list[Transition] = []
    attempt: Attempt = field(default_factory=Attempt)
    retries: int = 0
    started: float | None = None
    ended: float | None = None
    trained_seconds: float = 0  # over the attempts that are over
    idle_seconds: float = 0  # between a failed upload and the next try
    end_reason: EndReason | None = None
    failure_reason: str | None = None
    final_metrics: dict[str, FinalMetric] = {}
    # By metric: NaN or infinite, and so not stored.
    non_finite_counts: dict[str, int] = field(default_factory=dict, name="unfinite_reports")
    warm_pool: WarmPool | None = None
    findings: list[Finding] = []  # why it ended
    warnings: list[Finding] = []  # given while it ran
    # Pre-flight's warnings.
    preflight_warnings: list[Finding] = field(default_factory=list, name="predictions")

    @property
    def secondary_status(self) -> SecondaryStatus:
        return self.transitions[-1].secondary_status

    @property
    def pool_status(self) -> str | None:
        return self.warm_pool.status if self.warm_pool else None


class Credentials(Struct, frozen=True):
    access_key: str
    secret_key: str


class LogStreamName(NamedTuple):
    """Names one host's log in CloudWatch Logs."""

    group: str
    stream: str


class Job(Struct, frozen=True):
    """Holds a job's whole record. `id` is its row's number, which also names its folders."""

    id: int
    spec: JobSpec
    request: dict[str, Any]  # as the client sent it, to echo back
    keys: Credentials
    state: JobState

    @property
    def wait_deadline(self) -> float | None:
        """Returns the time at which a spot job's MaxWaitTimeInSeconds runs out."""
        seconds = self.spec.max_wait_seconds
        return None if seconds is None else self.state.created + seconds
