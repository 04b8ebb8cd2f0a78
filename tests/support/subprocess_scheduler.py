"""A scheduler whose only node is this machine.

Run as a script in front of `trainshed serve --ray NODE_HOME`, it takes Ray's place in that server.
"""

import os
import runpy
import subprocess
import sys
from unittest.mock import patch

from msgspec import json

from trainshed.backends.cluster.messages import NodeCapabilities
from trainshed.backends.cluster.placement import ClusterSnapshot, Node, Resources
from trainshed.backends.cluster.scheduler import AGENT_ARGUMENTS, PROBE_ARGUMENTS, ReservedHost


class SubprocessScheduler:
    """Grants every reservation at once, and runs agents in the foreground of child processes."""

    name = "The test's scheduler"

    def __init__(self, address, log):
        self.address = address
        self._environment = os.environ | {"TRAINSHED_HOME": address}
        self._reservations = set()
        probed = subprocess.check_output([sys.executable, *PROBE_ARGUMENTS], env=self._environment)
        capabilities = json.decode(probed, type=NodeCapabilities)
        resources = Resources(cpus=64, memory_bytes=2**40)
        self._node = Node("only-node", "127.0.0.1", "here", True, resources, capabilities)

    def list_nodes(self):
        return ClusterSnapshot([self._node])

    def reserve(self, name, request):
        self._reservations.add(name)
        return [ReservedHost(self._node.id, gpus=[]) for _ in request.hosts]

    def list_reservations(self):
        return list(self._reservations)

    def release(self, name):
        self._reservations.discard(name)

    def launch(self, name, bootstraps):
        for bootstrap in bootstraps.values():
            command = [sys.executable, *AGENT_ARGUMENTS]
            agent = subprocess.Popen(command, stdin=subprocess.PIPE, env=self._environment)
            with agent.stdin:
                agent.stdin.write(json.encode(bootstrap))


if __name__ == "__main__":
    del sys.argv[0]
    with patch("trainshed.server.main.RayScheduler", SubprocessScheduler):
        runpy.run_path(sys.argv[0], run_name="__main__")
