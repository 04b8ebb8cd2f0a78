"""Turns a job, and what has been fetched for it, into the plan that a supervisor follows."""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trainshed.config import Config
from trainshed.core.injected_paths import HOOKS_VARIABLE, PORT_VARIABLE
from trainshed.core.job import Job
from trainshed.core.plan import (
    Gpu,
    HostPlan,
    Mount,
    Plan,
    PortForward,
    Reserves,
    SandboxCapabilities,
    Staged,
)
from trainshed.core.runtime import Runtime
from trainshed.core.spec import ML_ROOT, Host, JobKind, JobSpec
from trainshed.executor.base import Machine
from trainshed.jobs.prepare import model_hub_cache
from trainshed.jobs.prepare.allocation import HostAllocation
from trainshed.jobs.prepare.config_files import config_files
from trainshed.jobs.prepare.launchers import LauncherNeeds
from trainshed.jobs.prepare.proxy_env import ProxyEnvironment
from trainshed.runtimes.image_uri import parse_image
from trainshed.store.layout import Home
from trainshed.store.server_files import LOOPBACK, Address, derived_secret

WARM_POOL_CACHE = f"{ML_ROOT}/sagemaker/warmpoolcache"
SERVING_GRACE_SECONDS = 10
SDK_DRIVERS_CHANNEL = "sm_drivers"
PER_GPU_LAUNCHERS = ("torch_distributed", "pytorch_ddp", "distributed_dataparallel")
CPU_FALLBACK_VARIABLE = "TRAINSHED_CPU_FALLBACK"
CPU_FALLBACK_NOTICE = (
    "With no GPU for it, CUDA devices become the CPU, NCCL becomes gloo, and models train in "
    "float32 instead of fp16 or bf16; torch.cuda.is_available() stays False. "
    f"Switch this off with {CPU_FALLBACK_VARIABLE}=off."
)


@dataclass(frozen=True, kw_only=True)
class Planner:
    job: Job
    home: Home
    address: Address
    config: Config
    machine: Machine
    allocations: Mapping[str, HostAllocation]
    gpus: list[Gpu]
    runtime: Runtime
    sandbox_capabilities: SandboxCapabilities
    launcher: LauncherNeeds
    staged: Staged
    pool: Path | None
    node_interface: str | None  # set when the hosts are on their nodes' own network

    def plan(self) -> Plan:
        spec, limits = self.job.spec, self.config.limits
        image = parse_image(spec.image)
        private = [self.home.path, Path.home()]
        settings = (
            ProxyEnvironment(os.environ, self._own_network, private) if self._internet else None
        )
        api = PortForward(self.address.port, self.address.reachable_host, self.address.port)
        forwards = {route.port: route for route in [*(settings.forwards if settings else ()), api]}
        gpus = iter(self.gpus)
        return Plan(
            attempt=self.job.state.attempt.number,
            hosts=[
                self._host(
                    host, [next(gpus) for _ in range(self.allocations[host.name].gpus)], settings
                )
                for host in spec.hosts
                if host.name in self.allocations
            ],
            runtime=self.runtime,
            framework="huggingface" if spec.serving and image.huggingface else image.framework,
            sandbox_capabilities=self.sandbox_capabilities,
            command=self._command(),
            code_archive=None if self.runtime.image else self.staged.code_archive,
            requirements_cache=str(self.home.requirements_cache) if self._cacheable() else None,
            hidden_paths=list(map(str, private)),
            endpoint=None if spec.network_isolation else self._endpoint,
            forwards=[] if spec.network_isolation else list(forwards.values()),
            internet=self._internet,
            synced_folders=spec.synced_folders,
            output=spec.output,
            compress_output=spec.compress_output,
            run_seconds=spec.max_run_seconds - self.job.state.trained_seconds,
            wait_deadline=self.job.wait_deadline,
            grace_seconds=self._grace_seconds(),
            stall_seconds=spec.max_run_seconds if spec.serving else limits.stall_seconds,
            packs=spec.uploads_model,
            serving=spec.serving,
            debug_shell=spec.debug_shell,
            runs_sdk_drivers=any(each.name == SDK_DRIVERS_CHANNEL for each in spec.channels),
            watch_closely=spec.sample_run is not None,
            reserves=Reserves(
                int(limits.keep_free_memory),
                int(limits.keep_free_disk),
                limits.max_processes,
                str(self.home.memory_usage_dir),
            ),
        )

    def falls_back_to_cpu(self, host: str) -> bool:
        allocated, spec = self.allocations[host], self.job.spec
        wanted = spec.environment.get(CPU_FALLBACK_VARIABLE, "").lower() != "off"
        uses_torch = parse_image(spec.image).framework in ("pytorch", None)
        return wanted and uses_torch and allocated.instance.gpus > 0 and allocated.gpus == 0

    @property
    def _internet(self) -> bool:
        return self.config.no_internet_reason(self.job.spec) is None

    @property
    def _sandboxed(self) -> bool:
        return self.sandbox_capabilities.bubblewrap is not None

    @property
    def _own_network(self) -> bool:
        return self._sandboxed and not self.node_interface

    @property
    def _endpoint(self) -> str:
        return f"http://{LOOPBACK}:{self.address.port}" if self._own_network else self.address.url

    def _command(self) -> list[str] | None:
        spec, image = self.job.spec, self.runtime.image
        if image is None or (spec.command and spec.replaces_entry_point):
            return spec.command
        usual = (
            image.arguments
            if spec.kind is JobKind.PROCESSING
            else ["serve" if spec.serving else "train"]
        )
        return [*image.entry_point, *(spec.command or usual)]

    def _grace_seconds(self) -> float:
        spec, usual = self.job.spec, self.config.limits.stop_grace_seconds
        return (
            0
            if spec.sample_run or spec.debug_shell
            else min(usual, SERVING_GRACE_SECONDS)
            if spec.serving
            else usual
        )

    def _cacheable(self) -> bool:
        spec = self.job.spec
        installs = spec.command is None and (spec.entry_point or "").endswith(".py")
        layered = self.sandbox_capabilities.overlays and self.runtime.writable_by_overlay
        return installs and layered and self._internet and spec.uploads_model

    def _host(self, host: Host, gpus: list[Gpu], settings: ProxyEnvironment | None) -> HostPlan:
        spec = self.job.spec
        allocated = self.allocations[host.name]
        staged = self.staged.hosts[host.name]
        mounts = [*staged.mounts, *self.launcher.mounts]
        environment = self._identity(host, gpus) | self.launcher.environment
        for variable, folder, target in self._kept_folders(host):
            folder.mkdir(parents=True, exist_ok=True)
            mounts.append(Mount(str(folder), target, writable=True))
            environment[variable] = target if self._sandboxed else str(folder)
        if settings:
            mounts += settings.mounts
            environment |= settings.variables
            environment |= model_hub_cache.passed_token(spec, self.config.hubs, os.environ)
        else:
            environment["PIP_RETRIES"] = "1"  # only that one comes with no pause
        environment |= {} if spec.network_isolation else self._api_access()
        environment |= spec.environment
        if self._internet and self.config.hubs.cache:
            mounts += model_hub_cache.cache_mounts(spec, self.home.hub_cache, environment)
        if self._internet:
            peers = [member.name for member in spec.hosts]
            peers += [] if self._own_network else [self.address.reachable_host]
            theirs = [spec.environment.get(name) for name in ("no_proxy", "NO_PROXY")]
            ours = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            direct = ",".join(filter(None, ["localhost", LOOPBACK, *peers, ours, *theirs]))
            environment |= {"no_proxy": direct, "NO_PROXY": direct}
        return HostPlan(
            name=host.name,
            memory_bytes=allocated.instance.memory_bytes,
            disk_bytes=allocated.disk_bytes,
            input_bytes=staged.volume_bytes,
            channel_bytes=staged.channel_bytes,
            cpus=allocated.cpus,
            gpus=gpus,
            inputs=staged.channels,
            mounts=mounts,
            config_files=config_files(
                spec, host, self.node_interface or ("eth0" if self._sandboxed else "lo")
            ),
            environment=environment,
            path_folders=self.launcher.path_folders,
        )

    def _identity(self, host: Host, gpus: list[Gpu]) -> dict[str, str]:
        spec, cpus = self.job.spec, self.allocations[host.name].cpus
        hooks = ["endpoint", "job", *self.launcher.hooks]
        hooks += ["cpu", "precision"] if self.falls_back_to_cpu(host.name) else []
        environment = {
            f"{spec.kind.upper()}_JOB_NAME": spec.aws_name,
            f"{spec.kind.upper()}_JOB_ARN": spec.arn,
            "AWS_REGION": spec.region,
            "AWS_EC2_METADATA_DISABLED": "true",
            HOOKS_VARIABLE: ",".join(dict.fromkeys(hooks)),
        }
        if self.runtime.image:
            environment["TRAINSHED_REAL_IMAGE"] = "1"  # which keeps our stand-ins off its sys.path
        # Hosts share the machine's cores, and threads that outnumber them spin against each other.
        threads = max(min(cpus, self.machine.cpus // len(self.allocations)), 1)
        if threads < self.machine.cpus:
            environment["OMP_NUM_THREADS"] = str(threads)
        # So do trials that run side by side.
        if (spec.parent or "").endswith(JobKind.TUNING.key("")):
            environment["OMP_WAIT_POLICY"] = "PASSIVE"
        if spec.serving:
            environment[PORT_VARIABLE] = "8080" if self._own_network else str(_free_port())
        if self.node_interface:
            environment["TRAINSHED_PEER_TOKEN"] = derived_secret(self.job.keys, "peers")
        if self.machine.gpus and not self._sandboxed:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in gpus)
        elif gpus:
            environment["NVIDIA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in gpus)
        return environment

    def _api_access(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self._endpoint,
            "AWS_ACCESS_KEY_ID": self.job.keys.access_key,
            "AWS_SECRET_ACCESS_KEY": self.job.keys.secret_key,
            # TensorFlow has an S3 client of its own.
            "S3_ENDPOINT": self._endpoint,
            "S3_USE_HTTPS": "0",
        }

    def _kept_folders(self, host: Host) -> list[tuple[str, Path, str]]:
        """What outlasts the job: the variable that names it, and its paths outside and inside."""
        compiled, folders = self.home.compile_cache / self.runtime.identity, []
        if self._internet:  # a folder that jobs share would be a way to reach one another
            with suppress(FileNotFoundError):
                os.utime(compiled)  # `gc` goes by when it was last used
            folders = [
                ("TORCHINDUCTOR_CACHE_DIR", compiled / "inductor", "/var/cache/inductor"),
                ("XLA_PERSISTENT_CACHE_PATH", compiled / "xla", "/var/cache/xla"),
                ("PIP_CACHE_DIR", self.home.pip_cache, "/var/cache/pip"),
            ]
        if self.pool:
            variable = "SAGEMAKER_MANAGED_WARMPOOL_CACHE_DIRECTORY"
            folders.append((variable, self.pool / host.name, WARM_POOL_CACHE))
        return folders


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def process_count_notices(spec: JobSpec, allocated: HostAllocation) -> list[str]:
    """Says so when a launcher starts fewer processes than on AWS, which changes the batch size."""
    here, there = max(allocated.gpus, 1), allocated.instance.gpus
    chosen = "sagemaker_mpi_num_of_processes_per_host" in spec.hyperparameters
    if here >= there or chosen or not any(map(spec.enables, PER_GPU_LAUNCHERS)):
        return []
    return [
        f"Each host runs {here} of the {there} processes that it would on AWS, one for each GPU. "
        "The global batch is smaller by the same factor."
    ]


def network_notices(spec: JobSpec, config: Config) -> list[str]:
    if spec.network_isolation:
        return ["Network isolation: the job reaches its own hosts only, and has no credentials."]
    if setting := config.no_internet_reason(spec):
        return [f"VPC: {setting} has no internet, so the job reaches S3 and its own hosts only."]
    if spec.subnets:
        return [
            "VPC: security groups have no effect here, and the job has internet. If its subnet has "
            f'none, add [subnets."{spec.subnets[0]}"] with internet = false to config.toml.'
        ]
    return []
