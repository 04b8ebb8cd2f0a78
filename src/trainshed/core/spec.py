"""What the user asked for, free of any API's spelling."""

from enum import StrEnum

from msgspec import Struct, field

ML_ROOT = "/opt/ml"
DATA_ROOT = f"{ML_ROOT}/input/data"
SINGLE_GROUP = "homogeneousCluster"
REMOTE_FUNCTION_CHANNEL = "sagemaker_remote_function_bootstrap"


class JobKind(StrEnum):
    TRAINING = "training"
    PROCESSING = "processing"
    TRANSFORM = "transform"
    ENDPOINT = "endpoint"  # each of its instances is a job
    TUNING = "tuning"  # each of its trials is a training job

    def key(self, name: str) -> str:
        """On AWS each kind has names of its own, and none has a dot."""
        return name if self is JobKind.TRAINING else f"{name}.{self}"


class S3Location(Struct, frozen=True):
    bucket: str
    key: str

    @classmethod
    def parse(cls, uri: str) -> "S3Location":
        scheme, _, rest = uri.partition("://")
        bucket, _, key = rest.partition("/")
        if scheme != "s3" or not bucket:
            raise ValueError(f"{uri!r} is not of the form s3://bucket/key")
        return cls(bucket, key)

    def __truediv__(self, name: str) -> "S3Location":
        folder = self.key.rstrip("/")
        return S3Location(self.bucket, f"{folder}/{name}" if folder else name)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


class InputMode(StrEnum):
    FILE = "File"
    FAST_FILE = "FastFile"
    PIPE = "Pipe"


class S3DataType(StrEnum):
    PREFIX = "S3Prefix"
    MANIFEST = "ManifestFile"
    AUGMENTED_MANIFEST = "AugmentedManifestFile"


class S3Source(Struct, frozen=True, tag="s3"):
    location: S3Location
    s3_data_type: S3DataType = field(default=S3DataType.PREFIX, name="listing")
    sharded: bool = False
    attributes: list[str] = []
    groups: list[str] = []  # empty: every host


class FileSystemSource(Struct, frozen=True, tag="file-system"):
    id: str
    directory: str
    writable: bool


class Channel(Struct, frozen=True):
    name: str
    source: S3Source | FileSystemSource
    mode: InputMode = InputMode.FILE
    content_type: str | None = None
    gzip: bool = False
    record_io: bool = False
    shuffle_seed: int | None = None
    path: str | None = None  # in the job, if not the usual one

    def reaches(self, host: "Host") -> bool:
        groups = self.source.groups if isinstance(self.source, S3Source) else []
        return not groups or host.group in groups


class Host(Struct, frozen=True):
    name: str
    instance_type: str
    group: str = SINGLE_GROUP


class SyncedFolder(Struct, frozen=True):
    """A folder of the job's that is copied to S3 while the job runs."""

    path: str
    destination: S3Location
    checkpoints: bool = False  # restored at the start; only whole files go up; deletes are mirrored
    at_end: bool = False  # only once the host has succeeded


class MetricDefinition(Struct, frozen=True):
    name: str
    regex: str


class TransformConfig(Struct, frozen=True, kw_only=True):
    """How a transform job feeds its input to the model. None: as the model's server prefers."""

    content_type: str | None
    accept: str | None
    gzip: bool
    split: str
    strategy: str | None
    max_payload_mb: int | None
    concurrency: int | None
    ends_lines: bool
    input_filter: str
    output_filter: str
    joins: bool
    timeout_seconds: int
    retries: int


class Serving(Struct, frozen=True):
    """Makes a job's hosts serve a model."""

    packed: bool  # the channel "model" is an archive, to unpack in /opt/ml/model
    startup_seconds: int
    variant: str = ""
    batch: TransformConfig | None = None


class SampleRun(Struct, frozen=True):
    """Makes a job one of a forecast's runs, on a sample of its channels."""

    step: int  # from 1 to `steps`
    steps: int
    largest_share: float
    scratch_bucket: str  # the only one that it may write to

    @property
    def share(self) -> float:
        return self.largest_share * self.step / self.steps


class JobSpec(Struct, frozen=True, kw_only=True):
    name: str  # see JobKind.key
    kind: JobKind = JobKind.TRAINING
    parent: str | None = None  # the key of its endpoint or tuning job
    arn: str
    region: str
    role_arn: str
    image: str
    hosts: list[Host]
    volume_bytes: int
    output: S3Location  # the folder that gets model.tar.gz
    max_run_seconds: int
    compress_output: bool = True
    command: list[str] | None = None  # None: the image's own launcher runs `entry_point`
    replaces_entry_point: bool = True  # False: `command` is only arguments for the image's own
    entry_point: str | None = field(default=None, name="program")
    source_uri: str | None = field(default=None, name="code")  # an S3 URI, or a path in the sandbox
    hyperparameters: dict[str, str] = {}
    environment: dict[str, str] = {}
    channels: list[Channel] = []
    synced_folders: list[SyncedFolder] = []
    metrics: list[MetricDefinition] = []
    network_isolation: bool = field(default=False, name="isolated")
    encrypt_inter_container_traffic: bool = field(default=False, name="encrypts_traffic")
    subnets: list[str] = []
    # A KMS key's id, alias or ARN.
    output_kms_key: str | None = field(default=None, name="output_key")
    spot: bool = False
    max_wait_seconds: int | None = None
    max_pending_seconds: int | None = None
    max_retries: int = 0
    keep_alive_seconds: int = 0
    pool_key: str = ""  # jobs with equal keys can share a warm pool
    notices: list[str] = []  # settings that are accepted but have no effect here
    serving: Serving | None = None
    extra_config: dict[str, object] = {}  # files in /opt/ml/config
    owner: str | None = None  # None: whoever runs the server
    sample_run: SampleRun | None = field(default=None, name="trial")
    # It only waits for a shell, and nothing that it writes is kept.
    debug_shell: bool = field(default=False, name="idle")

    @property
    def aws_name(self) -> str:
        return self.name.partition(".")[0]

    @property
    def result_folders(self) -> list[S3Location]:
        if self.kind is JobKind.PROCESSING:
            return [folder.destination for folder in self.synced_folders]
        return [] if self.kind is JobKind.ENDPOINT else [self.output]

    @property
    def uploads_model(self) -> bool:
        return self.kind is JobKind.TRAINING and not self.debug_shell

    @property
    def is_remote_function(self) -> bool:
        return any(channel.name == REMOTE_FUNCTION_CHANNEL for channel in self.channels)

    @property
    def expects_model(self) -> bool:
        return self.uploads_model and not self.is_remote_function

    @property
    def model_location(self) -> S3Location:
        return self.output / ("model.tar.gz" if self.compress_output else "model")

    def enables(self, feature: str) -> bool:
        """Whether SDK v2 has switched on a launcher or the compiler, which it does this way."""
        return self.hyperparameters.get(f"sagemaker_{feature}_enabled", "").lower() == "true"
