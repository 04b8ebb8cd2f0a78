"""Starts the program the way that the estimator's `distribution` asks."""

from ..launcher.commands import CommandRunner
from ..launcher.entry_point import UserProgram
from ..launcher.training_env import TrainingEnvironment
from .cluster import MASTER_PORT, TrainingCluster

# In the order of precedence that AWS's images give them: the hyperparameter, and our module.
LAUNCHERS = (
    ("mpi", "mpi"),
    ("pytorch_ddp", "ranks"),
    ("torch_distributed", "torchrun"),
    ("distributed_dataparallel", "ranks"),
    ("pytorch_xla_multi_worker", "xla"),
    ("parameter_server", "parameter_server"),
    ("multi_worker_mirrored_strategy", "multi_worker"),
)


def launch(
    program: UserProgram,
    training_env: TrainingEnvironment,
    runner: CommandRunner,
    framework: "str | None",
) -> None:
    """Runs the program with the first launcher that is enabled for this host, or else directly."""
    cluster = TrainingCluster(training_env)
    if framework == "pytorch":
        runner.environment = {**_pytorch_variables(cluster), **runner.environment}
    for setting, module in LAUNCHERS:
        if cluster.setting(f"{setting}_enabled") and cluster.host in cluster.hosts:
            __import__(f"{__name__}.{module}", fromlist=["launch"]).launch(program, cluster, runner)
            return
    runner.run(program.command())


def _pytorch_variables(cluster: TrainingCluster) -> "dict[str, str]":
    return {
        "MASTER_ADDR": cluster.master_address,
        "MASTER_PORT": MASTER_PORT,
        "NCCL_SOCKET_IFNAME": cluster.interface,
        "NCCL_IB_DISABLE": "1",
        "NCCL_DEBUG": "WARN",
    }
