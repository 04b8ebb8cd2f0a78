"""Holds all that planning needs to know, and reads the part that comes from this process."""

import os
import socket
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from trainshed.config import Config
from trainshed.core.job import Job
from trainshed.core.plan import Gpu, SandboxCapabilities, Staged
from trainshed.core.runtime import Runtime
from trainshed.core.spec import JobSpec
from trainshed.executor.base import Machine, SandboxLimitation
from trainshed.jobs.prepare import model_hub_cache
from trainshed.jobs.prepare.allocation import HostAllocation
from trainshed.jobs.prepare.launchers import LauncherNeeds
from trainshed.jobs.prepare.proxy_env import ProxyEnvironment
from trainshed.store.layout import Home
from trainshed.store.server_files import LOOPBACK, Address

MODEL_SERVER_PORT = 8080


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """What this process's environment, settings files and network mean for a job's hosts."""

    private_folders: list[Path]  # hidden from the job
    own_network: bool  # the hosts have network namespaces of their own
    proxy: ProxyEnvironment | None  # None if the job has no internet
    hub_token: dict[str, str]  # as variables
    serving_ports: dict[str, int]  # by host, if the job serves a model


@dataclass(frozen=True, kw_only=True)
class PlanFacts:
    """Everything that the plan for one machine's hosts depends on."""

    job: Job
    config: Config
    home: Home
    address: Address
    machine: Machine
    allocations: Mapping[str, HostAllocation]  # of the hosts on this machine
    gpus: list[Gpu]
    staged: Staged
    pool: Path | None
    runtime: Runtime
    launcher: LauncherNeeds
    sandbox_capabilities: SandboxCapabilities
    sandbox_limitation: SandboxLimitation | None
    node_interface: str | None  # set when the hosts are on their nodes' own network
    surroundings: Surroundings


def read_surroundings(
    spec: JobSpec, config: Config, home: Home, hosts: Collection[str], own_network: bool
) -> Surroundings:
    """Reads the environment and the user's settings, and finds ports for model servers."""
    private_folders = [home.path, Path.home()]
    proxy, hub_token = None, {}
    if config.no_internet_reason(spec) is None:
        proxy = ProxyEnvironment(os.environ, own_network, private_folders)
        hub_token = model_hub_cache.passed_token(spec, config.hubs, os.environ)
    serving_ports = {}
    if spec.serving:
        serving_ports = {host: MODEL_SERVER_PORT if own_network else _free_port() for host in hosts}
    return Surroundings(
        private_folders=private_folders,
        own_network=own_network,
        proxy=proxy,
        hub_token=hub_token,
        serving_ports=serving_ports,
    )


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
