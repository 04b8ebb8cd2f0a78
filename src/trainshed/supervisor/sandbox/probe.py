"""Checks that this machine allows the namespaces and the sandbox that a supervisor makes.

Run it as `python -m trainshed.supervisor.sandbox.probe [BWRAP FOLDER [overlay]]`.
It exits with 0, or with the reason on standard error.
"""

import subprocess
import sys
from pathlib import Path

from trainshed.core.workspace import HostFolder
from trainshed.supervisor.network.bridge import Network
from trainshed.supervisor.sandbox.bubblewrap import Sandbox
from trainshed.supervisor.sandbox.namespaces import become_root_of_new_user_namespace
from trainshed.util.units import MIB


def main(bubblewrap: str = "", scratch: str = "", overlay: str = "") -> None:
    become_root_of_new_user_namespace()
    Network(["probe"])
    if not bubblewrap:
        return
    folder = HostFolder(Path(scratch))
    folder.root.mkdir()
    sandbox = Sandbox(bubblewrap, folder, "probe", MIB)
    if overlay:
        lower = folder.path / "lower"
        lower.mkdir()
        (lower / "file").touch()
        sandbox.overlay([str(lower)], "/probe", "probe")
    script = "echo > /probe/file" if overlay else "true"
    sys.exit(subprocess.call([*sandbox.command(), "/bin/sh", "-c", script]))


try:
    main(*sys.argv[1:])
except OSError as error:
    sys.exit(error.strerror or str(error))
