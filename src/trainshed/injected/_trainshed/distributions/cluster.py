"""The hosts that train together, as one of them sees it."""

import os
import sys

from ..causes import DISTRIBUTED_MISCONFIGURED
from ..launcher.commands import CommandRunner, refuse
from ..launcher.training_env import TrainingEnvironment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MASTER_PORT = "7777"
AGENT = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "agent.py")]


class TrainingCluster:
    """Describes the hosts that train together, and starts the agents that connect them."""

    def __init__(self, training_env: TrainingEnvironment) -> None:
        training = training_env.training
        self._settings = training["additional_framework_parameters"]
        self.host: str = training["current_host"]
        self.hosts: list[str] = training["distribution_hosts"]
        self.master: str = training["master_hostname"]
        self.interface: str = training["network_interface_name"]
        self.gpus: int = training["num_gpus"]
        # Without a sandbox there is no algo-1 to look up.
        self.master_address = "localhost" if self.interface == "lo" else self.master

    @property
    def rank(self) -> int:
        return self.hosts.index(self.host)

    @property
    def processes_per_host(self) -> int:
        count = self.setting("mpi_num_of_processes_per_host") or self.gpus or 1
        if not isinstance(count, int) or count < 1:
            raise refuse(
                DISTRIBUTED_MISCONFIGURED,
                f"processes_per_host must be a whole number above 0, not {count!r}.",
            )
        return count

    def setting(self, name: str) -> "Any":
        return self._settings.get(f"sagemaker_{name}")

    def lead(self, runner: CommandRunner) -> None:
        """Starts the master's agent, and waits until every other host's agent is listening."""
        if len(self.hosts) > 1:
            runner.start_helper([*AGENT, "serve"])
            runner.init.wait(runner.start_helper([*AGENT, "await", *self.hosts[1:]]))

    def start_following(self, runner: CommandRunner) -> int:
        """Starts the agent that runs the master's commands, and returns its pid.

        The agent exits when the master does.
        """
        return runner.start_helper([*AGENT, "serve", self.master])
