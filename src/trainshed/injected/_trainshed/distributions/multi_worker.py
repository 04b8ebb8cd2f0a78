"""TensorFlow's MultiWorkerMirroredStrategy."""

import json

from ..launcher.commands import CommandRunner
from ..launcher.entry_point import UserProgram
from .cluster import TrainingCluster

PORT = 8890


def launch(program: UserProgram, cluster: TrainingCluster, runner: CommandRunner) -> None:
    names = [cluster.master_address, *cluster.hosts[1:]]
    config = {
        "cluster": {"worker": [f"{name}:{PORT}" for name in names]},
        "environment": "cloud",
        "task": {"index": cluster.rank, "type": "worker"},
    }
    runner.run(program.command(), variables={"TF_CONFIG": json.dumps(config)})
