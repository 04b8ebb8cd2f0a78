"""Turns the facts about an attempt into the plan that a supervisor follows. It does no I/O."""

from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from trainshed.core import mlflow
from trainshed.core.injected_paths import HOOKS_VARIABLE, PORT_VARIABLE
from trainshed.core.instances import LOCAL_TYPES
from trainshed.core.model_workers import ModelWorkers, model_workers
from trainshed.core.plan import Gpu, HostPlan, Mount, Plan, PortForward, Reserves
from trainshed.core.spec import ML_ROOT, Host, JobKind, JobSpec
from trainshed.job_kinds.registry import kind_of
from trainshed.jobs.prepare import model_hub_cache
from trainshed.jobs.prepare.allocation import HostAllocation
from trainshed.jobs.prepare.facts import PlanFacts
from trainshed.jobs.prepare.proxy_env import ProxyEnvironment
from trainshed.jobs.prepare.stand_in_gpus import StandInGpus, stand_in_gpus
from trainshed.runtimes.image_uri import parse_image
from trainshed.store.server_files import LOOPBACK, derived_secret

WARM_POOL_CACHE = f"{ML_ROOT}/sagemaker/warmpoolcache"
SERVING_GRACE_SECONDS = 30
CPU_FALLBACK_VARIABLE = "TRAINSHED_CPU_FALLBACK"


class Planned(NamedTuple):
    """A plan, and what must be done on disk before a supervisor follows it."""

    plan: Plan
    folders: set[Path]  # they outlast the job, and must exist
    caches: set[Path]  # to be marked as used, which keeps them from `gc`


class _KeptFolder(NamedTuple):
    variable: str  # it tells the job where the folder is
    outside: Path
    inside: str


def make_plan(facts: PlanFacts) -> Planned:
    """Plans the attempt's hosts on one machine. The same facts always give the same plan."""
    planner = _Planner(facts)
    return Planned(planner.plan(), planner.folders, planner.caches)


def falls_back_to_cpu(spec: JobSpec, allocated: HostAllocation) -> bool:
    """Says whether PyTorch's CUDA calls go to the CPU, on a GPU host that gets no GPU."""
    if spec.emulated_run:
        return False
    wanted = spec.environment.get(CPU_FALLBACK_VARIABLE, "").lower() != "off"
    image = parse_image(spec.image)
    uses_torch = image.framework in ("pytorch", None) and not image.without_cuda
    return wanted and uses_torch and allocated.instance.gpus > 0 and allocated.gpus == 0


def host_ports(facts: PlanFacts) -> list[int]:
    """Returns the ports under `[sandbox] host_ports` that the job's hosts get."""
    if facts.config.no_internet_reason(facts.job.spec) or not facts.surroundings.own_network:
        return []
    return sorted({*facts.config.sandbox.host_ports} - {*facts.surroundings.serving_ports.values()})


class _Planner:
    """Builds one plan, and collects the folders and caches that it names."""

    def __init__(self, facts: PlanFacts) -> None:
        self._facts = facts
        self._spec = facts.job.spec
        self._internet = facts.config.no_internet_reason(self._spec) is None
        self._sandboxed = facts.sandbox_capabilities.bubblewrap is not None
        self._api_url = facts.address.url
        if facts.surroundings.own_network:
            self._api_url = f"http://{LOOPBACK}:{facts.address.port}"
        self.folders: set[Path] = set()
        self.caches: set[Path] = set()

    def plan(self) -> Plan:
        facts, spec, limits = self._facts, self._spec, self._facts.config.limits
        image = parse_image(spec.image)
        return Plan(
            attempt=facts.job.state.attempt.number,
            hosts=self._hosts(),
            runtime=facts.runtime,
            framework=image.model_server if spec.serving else image.framework,
            sandbox_capabilities=facts.sandbox_capabilities,
            command=self._command(),
            code_archive=None if facts.runtime.image else facts.staged.code_archive,
            requirements_cache=self._requirements_cache(),
            hidden_paths=list(map(str, facts.surroundings.private_folders)),
            api_url=None if spec.network_isolation else self._api_url,
            forwards=[] if spec.network_isolation else self._forwards(),
            internet=self._internet,
            synced_folders=spec.synced_folders,
            output=spec.output,
            compress_output=spec.compress_output,
            run_seconds=spec.max_run_seconds - facts.job.state.trained_seconds,
            wait_deadline=facts.job.wait_deadline,
            grace_seconds=self._grace_seconds(),
            stall_seconds=spec.max_run_seconds if spec.serving else limits.stall_seconds,
            packs=spec.uploads_model and not spec.emulated_run,  # its weights are placeholders
            serving=spec.serving,
            stops_with_sigint=kind_of(spec).stops_with_sigint,
            debug_shell=spec.debug_shell,
            runs_sdk_drivers=spec.runs_sdk_drivers,
            watch_closely=spec.sample_run is not None,
            reserves=Reserves(
                int(limits.keep_free_memory),
                int(limits.keep_free_disk),
                limits.max_processes,
                str(facts.home.memory_usage_dir),
            ),
        )

    def _forwards(self) -> list[PortForward]:
        """Returns the ports of this machine that the hosts reach. The API's overrides a proxy's."""
        address, proxy = self._facts.address, self._facts.surroundings.proxy
        by_port = {port: PortForward(port, "localhost", port) for port in host_ports(self._facts)}
        by_port |= {forward.port: forward for forward in proxy.forwards} if proxy else {}
        by_port[address.port] = PortForward(address.port, address.reachable_host, address.port)
        return list(by_port.values())

    def _command(self) -> list[str] | None:
        spec, image = self._spec, self._facts.runtime.image
        if image is None or (spec.command and spec.replaces_entry_point):
            return spec.command
        if spec.command:
            return [*image.entry_point, *spec.command]
        argument = kind_of(spec).image_argument
        return [*image.entry_point, *([argument] if argument else image.arguments)]

    def _grace_seconds(self) -> float:
        usual = self._facts.config.limits.stop_grace_seconds
        if self._spec.scratch_bucket or self._spec.debug_shell:
            return 0
        return min(usual, SERVING_GRACE_SECONDS) if self._spec.serving else usual

    def _requirements_cache(self) -> str | None:
        """Returns the cache of installed requirements, if the job's can be kept there."""
        facts, spec = self._facts, self._spec
        by_toolkit = spec.command is None and (spec.entry_point or "").endswith(".py")
        installs = by_toolkit or (spec.runs_sdk_drivers and facts.runtime.image is None)
        layered = facts.sandbox_capabilities.overlays and facts.runtime.writable_by_overlay
        if installs and layered and self._internet and spec.kind is JobKind.TRAINING:
            return str(facts.home.requirements_cache)
        return None

    def _hosts(self) -> list[HostPlan]:
        free_gpus, plans = iter(self._facts.gpus), []
        for host in self._spec.hosts:
            if allocated := self._facts.allocations.get(host.name):
                gpus = [next(free_gpus) for _ in range(allocated.gpus)]
                plans.append(self._host(host, allocated, gpus))
        return plans

    def _host(self, host: Host, allocated: HostAllocation, gpus: list[Gpu]) -> HostPlan:
        facts, spec, proxy = self._facts, self._spec, self._facts.surroundings.proxy
        staged = facts.staged.hosts[host.name]
        mounts = [*staged.mounts, *facts.launcher.mounts]
        stand_ins = stand_in_gpus(facts, allocated, falls_back_to_cpu(spec, allocated))
        environment = self._host_variables(host, allocated, gpus, stand_ins)
        environment |= facts.launcher.environment | stand_ins.environment
        for kept in self._kept_folders(host):
            self.folders.add(kept.outside)
            mounts.append(Mount(str(kept.outside), kept.inside, writable=True))
            environment[kept.variable] = kept.inside if self._sandboxed else str(kept.outside)
        if proxy:
            mounts += proxy.mounts
            environment |= proxy.variables | facts.surroundings.hub_token
        else:
            environment["PIP_RETRIES"] = "1"  # pip's first retry is the only one with no pause
        if not spec.network_isolation:
            environment |= self._api_variables()
        environment |= spec.environment
        if self._internet and facts.config.hubs.cache:
            mounts += self._hub_mounts(environment)
        if proxy:
            environment |= dict.fromkeys(("no_proxy", "NO_PROXY"), self._no_proxy(proxy))
        usual_interface = "eth0" if self._sandboxed else "lo"
        return HostPlan(
            name=host.name,
            memory_bytes=allocated.instance.memory_bytes,
            disk_bytes=allocated.disk_bytes,
            system_disk_bytes=self._system_disk_bytes(host),
            input_bytes=staged.volume_bytes,
            channel_bytes=staged.channel_bytes,
            cpus=allocated.cpus,
            gpus=gpus,
            gpu_memory_bytes=allocated.instance.gpu_memory_bytes,
            inputs=staged.channels,
            mounts=mounts,
            config_files=kind_of(spec).config_files(
                structs.replace(spec, hosts=spec.requested_hosts),
                host,
                facts.node_interface or usual_interface,
            ),
            environment=environment,
            model_workers=self._model_workers(allocated),
            path_folders=[*facts.launcher.path_folders, *stand_ins.path_folders],
        )

    def _model_workers(self, allocated: HostAllocation) -> ModelWorkers | None:
        """Returns the workers that our one stands for. A real image starts its own."""
        spec = self._spec
        if not (spec.serving and spec.serving.aws_rules) or self._facts.runtime.image:
            return None
        image = parse_image(spec.image)
        workers = model_workers(image.model_server, spec.environment, allocated.instance)
        uses_gpus = image.model_server not in ("sklearn", "xgboost") and not image.without_cuda
        lacks_gpus = allocated.instance.gpus > 0 and allocated.gpus == 0
        return ModelWorkers(workers.count, workers.variable, uses_gpus and lacks_gpus)

    def _system_disk_bytes(self, host: Host) -> int | None:
        """Returns the size of the disk for all but /opt/ml and /tmp, if AWS would have one."""
        if self._spec.kind is not JobKind.TRAINING or host.instance_type in LOCAL_TYPES:
            return None
        return int(self._facts.config.limits.system_disk)

    def _host_variables(
        self, host: Host, allocated: HostAllocation, gpus: list[Gpu], stand_ins: StandInGpus
    ) -> dict[str, str]:
        """Returns the variables that tell a host which job it is in, and what it may use."""
        facts, spec = self._facts, self._spec
        hooks = ["endpoint", "job", *facts.launcher.hooks]
        if spec.emulated_run:  # the emulation has collectives of its own
            hooks = [hook for hook in hooks if hook != "collectives"]
        elif spec.scratch_bucket:
            hooks.append("hub_uploads")
        if falls_back_to_cpu(spec, allocated):
            hooks += ["cpu", "precision"]
        hooks += stand_ins.hooks
        environment = {
            f"{spec.kind.upper()}_JOB_NAME": spec.aws_name,
            f"{spec.kind.upper()}_JOB_ARN": spec.arn,
            "AWS_REGION": spec.region,
            "AWS_EC2_METADATA_DISABLED": "true",
            HOOKS_VARIABLE: ",".join(dict.fromkeys(hooks)),
        }
        if kind_of(spec).is_service:  # ModelBuilder's own script can't be imported without it
            environment["AWS_DEFAULT_REGION"] = spec.region
        if facts.runtime.image:
            environment["TRAINSHED_REAL_IMAGE"] = "1"  # which keeps our shims off its sys.path
        # Hosts share the machine's cores, and threads that outnumber them spin against each other.
        threads = max(min(allocated.cpus, facts.machine.cpus // len(facts.allocations)), 1)
        if stand_ins.count and facts.launcher.starts_rank_per_gpu:
            threads = max(threads // stand_ins.count, 1)
        if threads < facts.machine.cpus:
            environment["OMP_NUM_THREADS"] = str(threads)
        # So do trials that run side by side.
        if spec.tuning_job:
            environment["OMP_WAIT_POLICY"] = "PASSIVE"
        if port := facts.surroundings.serving_ports.get(host.name):
            environment[PORT_VARIABLE] = str(port)
        if facts.node_interface:
            environment["TRAINSHED_PEER_TOKEN"] = derived_secret(facts.job.keys, "peers")
        # A MIG instance's device file leads to the GPU's other instances too.
        sees_other_gpus = not self._sandboxed or any(gpu.is_mig for gpu in gpus)
        if facts.machine.gpus and parse_image(spec.image).without_cuda:
            environment["CUDA_VISIBLE_DEVICES"] = ""  # its runtime may be a CUDA build all the same
        elif facts.machine.gpus and sees_other_gpus and not spec.emulated_run:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in gpus)
        elif gpus:
            environment["NVIDIA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in gpus)
        return environment

    def _api_variables(self) -> dict[str, str]:
        keys = self._facts.job.keys
        return {
            "AWS_ENDPOINT_URL": self._api_url,
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            # TensorFlow has an S3 client of its own.
            "S3_ENDPOINT": self._api_url,
            "S3_USE_HTTPS": "0",
            **mlflow.endpoint_variables(self._api_url),
            **mlflow.NO_TELEMETRY,
        }

    def _no_proxy(self, proxy: ProxyEnvironment) -> str:
        """Lists what a host reaches without a proxy: itself, its peers and the API."""
        direct = ["localhost", LOOPBACK, *(host.name for host in self._spec.hosts)]
        if not self._facts.surroundings.own_network:
            direct.append(self._facts.address.reachable_host)
        jobs_own = [self._spec.environment.get(name) for name in ("no_proxy", "NO_PROXY")]
        return ",".join(filter(None, [*direct, proxy.no_proxy, *jobs_own]))

    def _hub_mounts(self, environment: dict[str, str]) -> list[Mount]:
        cache = model_hub_cache.cache_folder(self._spec, self._facts.home.hub_cache, environment)
        mounts = model_hub_cache.cache_mounts(cache)
        self.caches.add(cache)
        self.folders.update(Path(mount.source) for mount in mounts)
        return mounts

    def _kept_folders(self, host: Host) -> list[_KeptFolder]:
        """Returns the host's caches that outlast the job, besides the model hubs'."""
        home, pool, folders = self._facts.home, self._facts.pool, []
        if self._internet:  # else a folder that jobs share would let them reach one another
            compiled = home.compile_cache / self._facts.runtime.identity
            self.caches.add(compiled)
            folders = [
                _KeptFolder(
                    "TORCHINDUCTOR_CACHE_DIR", compiled / "inductor", "/var/cache/inductor"
                ),
                _KeptFolder("XLA_PERSISTENT_CACHE_PATH", compiled / "xla", "/var/cache/xla"),
                _KeptFolder("PIP_CACHE_DIR", home.pip_cache, "/var/cache/pip"),
            ]
        if pool:
            variable = "SAGEMAKER_MANAGED_WARMPOOL_CACHE_DIRECTORY"
            folders.append(_KeptFolder(variable, pool / host.name, WARM_POOL_CACHE))
        return folders
