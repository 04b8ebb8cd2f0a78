"""`python -m trainshed.supervisor WORKSPACE DOORBELL_FD CONTROL_FD`"""

import os
import signal
import sys
from pathlib import Path

from msgspec import json

from trainshed.model.events import Finished, Started
from trainshed.model.plan import PLAN_VERSION, Plan
from trainshed.model.workspace import Workspace
from trainshed.supervisor.attempt import Attempt
from trainshed.supervisor.spool import Spool


def main(folder: str, doorbell_fd: str, control_fd: str) -> None:
    # A server started with nohup or `&` ignores these, and the job would inherit that.
    for inherited in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(inherited, signal.SIG_DFL)
    os.umask(0o022)
    workspace = Workspace(Path(folder))
    plan = json.decode(workspace.plan.read_bytes(), type=Plan)
    if plan.version != PLAN_VERSION:
        sys.exit("trainshed was upgraded under a running server. Restart it: trainshed down")
    spool = Spool(workspace.spool, plan.attempt, int(doorbell_fd))
    spool.record(Started(os.getpid()))
    spool.flush()  # an empty spool must prove that nothing ran
    Attempt(plan, workspace, spool, int(control_fd)).run()
    spool.record(Finished())
    spool.flush()


main(*sys.argv[1:])
