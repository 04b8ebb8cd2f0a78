"""Runs one attempt, as `python -m trainshed.supervisor WORK`. Standard input names the workspace.

With `--fork` it runs none itself, and forks a supervisor for each workspace that it is sent. WORK
is only for `ps`, to show whose it is.
"""

import os
import signal
import socket
import sys
from pathlib import Path

from msgspec import json

from trainshed.core.events import Finished, Started
from trainshed.core.plan import PLAN_VERSION, Plan
from trainshed.core.workspace import Workspace
from trainshed.supervisor import late_imports
from trainshed.supervisor.attempt import AttemptSupervisor
from trainshed.supervisor.event_log import EventLog
from trainshed.util.fork_server import MAX_DESCRIPTORS, MAX_REQUEST_BYTES, ForkServer


def main() -> None:
    # A server started with nohup or `&` ignores these, and the job would inherit that.
    for inherited in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(inherited, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray's workers block SIGINT
    os.umask(0o022)
    decoder = json.Decoder(Plan)
    workspace, notify_fd, control_fd, other_fds = _await_assignment()
    plan = decoder.decode(workspace.plan.read_bytes())
    if plan.version != PLAN_VERSION:
        sys.exit("trainshed was upgraded under a running server. Restart it: trainshed down")
    plan = plan.with_passed_fds(other_fds)
    ml_lock_fd = next(iter(other_fds[len(plan.passed_fds) :]), None)
    event_log = EventLog(workspace.event_log, plan.attempt, notify_fd)
    event_log.record(Started(os.getpid()))
    event_log.flush()  # an empty event log must prove that nothing ran
    AttemptSupervisor(plan, workspace, event_log, control_fd, ml_lock_fd).run()
    event_log.record(Finished())
    event_log.flush()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # freeing the modules would cost a fork a copy of every page


def _await_assignment() -> tuple[Workspace, int, int, list[int]]:
    """Waits to be sent a workspace, its two FIFOs and its log.

    The descriptors that follow are the plan's `passed_fds`, and then any lock on /opt/ml.
    """
    with socket.socket(fileno=os.dup(0)) as server_socket:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        if "--fork" in sys.argv:
            folder, fds = ForkServer(
                server_socket,
                imports=late_imports.FOR_MOST_JOBS,
                late_imports=late_imports.FOR_SOME_JOBS,
            ).fork_for_each_request()
        else:
            folder, fds, _, _ = socket.recv_fds(server_socket, MAX_REQUEST_BYTES, MAX_DESCRIPTORS)
    if not folder:
        sys.exit()
    notify_fd, control_fd, log_fd, *other_fds = fds
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log_fd, stream.fileno())
    return Workspace(Path(os.fsdecode(folder))), notify_fd, control_fd, other_fds


main()
