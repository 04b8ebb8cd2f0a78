"""torch_distributed: torchrun on every host."""

import sys

from ..causes import ENTRY_POINT_INVALID
from ..launcher.commands import Steps, refuse
from ..launcher.entry_point import SCRIPT, Program
from .cluster import MASTER_PORT, Cluster


def launch(program: Program, cluster: Cluster, steps: Steps) -> None:
    if program.kind != SCRIPT:
        raise refuse(
            ENTRY_POINT_INVALID,
            "torch_distributed needs a .py entry point, with no setup.py beside it.",
        )
    options = ["--nnodes", str(len(cluster.hosts))]
    options += ["--nproc_per_node", str(cluster.processes_per_host)]
    if len(cluster.hosts) > 1:
        options += ["--master_addr", cluster.master, "--master_port", MASTER_PORT]
        options += ["--node_rank", str(cluster.rank)]
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    steps.run([*torchrun, *options, program.name, *program.arguments])
