"""Defines everything that a supervisor needs to run one attempt, decided beforehand."""

from msgspec import Struct, field, structs

from trainshed.core.events import StopReason
from trainshed.core.model_workers import ModelWorkers
from trainshed.core.runtime import Runtime
from trainshed.core.spec import S3Location, Serving, SyncedFolder

PLAN_VERSION = 2


class SandboxCapabilities(Struct, frozen=True):
    """Says which parts of the sandbox work on this machine."""

    bubblewrap: str | None = None  # None: plain processes
    overlays: bool = False
    slirp: str | None = None  # None: outbound HTTP(S) goes through our proxy


class Mount(Struct, frozen=True):
    source: str
    target: str
    writable: bool = False


class FolderInput(Struct, frozen=True, tag="folder"):
    """Names a tree of hard links into the object store, which the job must not change."""

    channel: str
    folder: str
    writable: bool
    path: str | None = None


class PipePart(Struct, frozen=True, array_like=True):
    file: str | None = None
    text: str = ""  # the content or, beside a file, its URI


class PipeInput(Struct, frozen=True, tag="pipe"):
    channel: str
    records: list[list[PipePart]]  # shuffling moves whole records
    gzip: bool
    record_io: bool
    shuffle_seed: int | None
    # The host's place among those that share the records out anew in each epoch, and their number.
    shard: tuple[int, int] = (0, 1)


class HostInputs(Struct):
    """Lists the channels of one host."""

    channels: list[FolderInput | PipeInput] = []
    mounts: list[Mount] = []
    volume_bytes: int = 0
    channel_bytes: dict[str, int] = {}


class Staged(Struct, frozen=True):
    """Says where an attempt's inputs are, once they have been put in its workspace."""

    hosts: dict[str, HostInputs]
    code_archive: str | None


class Gpu(Struct, frozen=True):
    uuid: str
    minor: int  # N in /dev/nvidiaN
    name: str
    memory_bytes: int = 0  # 0: not known

    @property
    def is_mig(self) -> bool:
        """Says whether it is one instance of a divided GPU."""
        return self.uuid.startswith("MIG-")

    def is_larger_than(self, card_bytes: int) -> bool:
        """Says whether it has more memory than a card, beyond what two of one model differ by."""
        return card_bytes > 0 and self.memory_bytes > card_bytes * 1.02

    def is_smaller_than(self, card_bytes: int) -> bool:
        """Says whether it has less memory than a card, beyond what ECC takes."""
        return 0 < self.memory_bytes < card_bytes * 0.9


class HostPlan(Struct, frozen=True, kw_only=True):
    name: str
    memory_bytes: int
    disk_bytes: int
    input_bytes: int  # what the channels would take of the volume on AWS
    channel_bytes: dict[str, int]  # in any mode
    cpus: int
    gpus: list[Gpu]
    gpu_memory_bytes: int = 0  # of each of the instance type's cards; 0: no limit
    inputs: list[FolderInput | PipeInput]
    mounts: list[Mount]
    config_files: dict[str, object]  # /opt/ml/input/config
    environment: dict[str, str]
    model_workers: ModelWorkers | None = None  # None: only what really runs is counted
    path_folders: list[str] = []  # on PATH, after the runtime's own
    system_disk_bytes: int | None = None  # None: all that the host writes is on its volume


class PortForward(Struct, frozen=True):
    """Leads a loopback port in each host's namespace to an address outside it."""

    port: int
    to_host: str
    to_port: int


class Peer(Struct, frozen=True):
    """Says where one of the job's hosts is."""

    host: str
    address: str  # its node's
    port: int = 0  # of the tunnel there
    certificate: str = ""  # of the tunnel there, in PEM


class Tunnel(Struct, frozen=True):
    identity: str = field(name="private_key")  # this node's certificate and its key, in PEM
    socket_fd: int  # listens on the node's own network
    encrypted: bool = True


class MultiNodeNetwork(Struct, frozen=True):
    """Says how hosts on other machines are reached."""

    peers: list[Peer]  # every host of the job, in order
    tunnel: Tunnel | None  # None: over the node's own network


class Reserves(Struct, frozen=True):
    """Says how much of the machine jobs must leave free."""

    memory_bytes: int
    disk_bytes: int
    max_processes: int
    # A folder where supervisors compare their use when memory runs short.
    usage_dir: str = field(name="ledger")


class Plan(Struct, frozen=True, kw_only=True):
    """Tells a supervisor how to run one attempt. It is stored in the workspace as JSON."""

    version: int = PLAN_VERSION
    attempt: int
    hosts: list[HostPlan]
    runtime: Runtime
    framework: str | None
    sandbox_capabilities: SandboxCapabilities = field(name="confinement")
    command: list[str] | None
    code_archive: str | None
    requirements_cache: str | None  # None: each host installs its own, if it has any
    hidden_paths: list[str]  # out of sight even when they lie under a system folder
    api_url: str | None = field(name="endpoint")  # as the job sees it; None when isolated
    forwards: list[PortForward]
    internet: bool
    synced_folders: list[SyncedFolder]
    output: S3Location
    compress_output: bool
    run_seconds: float
    wait_deadline: float | None
    grace_seconds: float
    stall_seconds: float
    reserves: Reserves
    watch_closely: bool = False  # the peaks matter more than the cost of measuring
    # Set the hosts up, and wait instead of running the program.
    debug_shell: bool = field(default=False, name="idle")
    runs_sdk_drivers: bool = False  # the command starts SDK v3's drivers, which start the script
    # The host has no sandbox, and uses the machine's own /opt/ml, which the server has locked.
    uses_ml_folder: bool = False
    upload_only: bool = False  # the hosts have run; pack what they left
    # For an upload that follows a cluster's hosts: why they were stopped, and when, by the wall
    # clock, which limit runs out.
    stopped_for: StopReason | None = None
    packing_limit: tuple[float, StopReason] | None = None
    packs: bool = True
    serving: Serving | None = None
    # If the model has several containers, each one's own plan. They run on every one of `hosts`.
    containers: list["Plan"] = []
    s3_address: tuple[str, int] | None = None  # from which a multi-model container's models come
    stops_with_sigint: bool = False  # when a stop is requested; otherwise it is SIGTERM
    multi_node_network: MultiNodeNetwork | None = field(default=None, name="crossing")
    # On a node. The supervisor packs nothing, and dies with whoever holds the other end.
    parent_pipe_fd: int | None = field(default=None, name="lifeline_fd")

    @property
    def passed_fds(self) -> list[int]:
        tunnel = self.multi_node_network and self.multi_node_network.tunnel
        fds = [self.parent_pipe_fd, tunnel.socket_fd if tunnel else None]
        return [fd for fd in fds if fd is not None]

    def with_passed_fds(self, received: list[int]) -> "Plan":
        """Returns the plan with `passed_fds` numbered as in the process that received them."""
        numbers: dict[int | None, int] = dict(zip(self.passed_fds, received, strict=False))
        network = self.multi_node_network
        if network and network.tunnel:
            tunnel = structs.replace(network.tunnel, socket_fd=numbers[network.tunnel.socket_fd])
            network = structs.replace(network, tunnel=tunnel)
        parent_pipe_fd = numbers.get(self.parent_pipe_fd)
        return structs.replace(self, multi_node_network=network, parent_pipe_fd=parent_pipe_fd)
