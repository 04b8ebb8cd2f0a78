"""Packs a job's results again when a supervisor from before an upgrade has failed to.

Those of plan version 1 import their packing code only when the hosts have ended. If the package was
upgraded under them, they get code that doesn't fit the modules in their memory.
"""

from contextlib import suppress

from msgspec import DecodeError, json

from trainshed.core.job import EndReason
from trainshed.core.plan import PLAN_VERSION, Plan
from trainshed.core.workspace import Workspace
from trainshed.jobs import state_machine
from trainshed.jobs.finish.end_reason import Ending
from trainshed.jobs.writer import JobWriter


def is_needed(ending: Ending, workspace: Workspace) -> bool:
    """Returns whether an older supervisor's packing broke, in the job's last attempt."""
    fault = ending.job.state.attempt.upload_fault
    if fault is None or fault.bad_input or fault.cut_short_by:
        return False
    if ending.outcome.reason in (EndReason.INTERRUPTED, EndReason.INTERNAL_ERROR):
        return False
    with suppress(FileNotFoundError, DecodeError):
        return json.decode(workspace.plan.read_bytes(), type=Plan).version < PLAN_VERSION
    return False


def prepare(ending: Ending, workspace: Workspace, writer: JobWriter) -> None:
    """Turns the attempt into one that only uploads. Its supervisor must have exited."""
    workspace.event_log.unlink(missing_ok=True)
    workspace.empty_outbox(keep={file.name for file in ending.job.state.attempt.unsent})
    with writer.commit() as state:
        ending.save(state)
        state_machine.begin_repack(state)
