"""TensorFlow's parameter servers: each host runs one beside the script, until the master ends."""

import json
import sys

from ..launcher.commands import Steps, say
from ..launcher.entry_point import Program
from .cluster import Cluster

WORKER_PORT = 2222
SERVER_PORT = 2223
SERVER = """
import json, os, tensorflow as tf
config = json.loads(os.environ["TF_CONFIG"])
tf.distribute.Server(config["cluster"], "ps", config["task"]["index"], protocol="grpc").join()
"""


def launch(program: Program, cluster: Cluster, steps: Steps) -> None:
    if len(cluster.hosts) == 1:
        say("With one host there is no parameter server and no TF_CONFIG, as on AWS.")
        steps.run(program.command())
        return
    # Servers hold variables only, and must leave the GPUs to the script.
    server = {**_config(cluster, "ps", cluster.rank), "CUDA_VISIBLE_DEVICES": ""}
    steps.start_helper([sys.executable, "-c", SERVER], server)
    if cluster.host == cluster.master:
        cluster.lead(steps)
        steps.run(program.command(), variables=_config(cluster, "master", 0))
    else:
        following = cluster.start_following(steps)
        steps.run(program.command(), variables=_config(cluster, "worker", cluster.rank - 1))
        steps.init.wait(following)


def _config(cluster: Cluster, role: str, index: int) -> "dict[str, str]":
    """Returns the TF_CONFIG variable for one task."""
    scripts = [f"{host}:{WORKER_PORT}" for host in cluster.hosts]
    servers = [f"{host}:{SERVER_PORT}" for host in cluster.hosts]
    config = {
        "cluster": {"master": scripts[:1], "ps": servers, "worker": scripts[1:]},
        "environment": "cloud",
        "task": {"index": index, "type": role},
    }
    return {"TF_CONFIG": json.dumps(config)}
