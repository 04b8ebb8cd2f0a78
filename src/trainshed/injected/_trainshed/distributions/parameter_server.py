"""TensorFlow's parameter servers: each host runs one beside the script, until the master ends."""

import json
import sys

from ..launcher.commands import CommandRunner, say
from ..launcher.entry_point import UserProgram
from .cluster import TrainingCluster

WORKER_PORT = 2222
SERVER_PORT = 2223
SERVER = """
import json, os, tensorflow as tf
config = json.loads(os.environ["TF_CONFIG"])
tf.distribute.Server(config["cluster"], "ps", config["task"]["index"], protocol="grpc").join()
"""


def launch(program: UserProgram, cluster: TrainingCluster, runner: CommandRunner) -> None:
    if len(cluster.hosts) == 1:
        say("With one host there is no parameter server and no TF_CONFIG, as on AWS.")
        runner.run(program.command())
        return
    # Servers hold variables only, and must leave the GPUs to the script.
    server = {**_config(cluster, "ps", cluster.rank), "CUDA_VISIBLE_DEVICES": ""}
    runner.start_helper([sys.executable, "-c", SERVER], server)
    if cluster.host == cluster.master:
        cluster.lead(runner)
        runner.run(program.command(), variables=_config(cluster, "master", 0))
    else:
        following = cluster.start_following(runner)
        runner.run(program.command(), variables=_config(cluster, "worker", cluster.rank - 1))
        runner.init.wait(following)


def _config(cluster: TrainingCluster, role: str, index: int) -> "dict[str, str]":
    """Returns the TF_CONFIG variable for one task."""
    scripts = [f"{host}:{WORKER_PORT}" for host in cluster.hosts]
    servers = [f"{host}:{SERVER_PORT}" for host in cluster.hosts]
    config = {
        "cluster": {"master": scripts[:1], "ps": servers, "worker": scripts[1:]},
        "environment": "cloud",
        "task": {"index": index, "type": role},
    }
    return {"TF_CONFIG": json.dumps(config)}
