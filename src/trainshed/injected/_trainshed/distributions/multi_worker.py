"""TensorFlow's MultiWorkerMirroredStrategy."""

import json

from ..launcher.commands import Steps
from ..launcher.entry_point import Program
from .cluster import Cluster

PORT = 8890


def launch(program: Program, cluster: Cluster, steps: Steps) -> None:
    names = [cluster.master_address, *cluster.hosts[1:]]
    config = {
        "cluster": {"worker": [f"{name}:{PORT}" for name in names]},
        "environment": "cloud",
        "task": {"index": cluster.rank, "type": "worker"},
    }
    steps.run(program.command(), variables={"TF_CONFIG": json.dumps(config)})
