"""Imports the modules that a supervisor leaves out of its start, before it needs them.

A job may run for days, and the package may be upgraded meanwhile. A module imported after that
would come from the new files, and wouldn't fit those in memory.
"""

from importlib import import_module

from trainshed.core.plan import PipeInput, Plan

ARTIFACTS = "trainshed.supervisor.artifacts"
UNPACKING = "trainshed.supervisor.data.unpacking"


def import_for(plan: Plan) -> None:
    """Imports every module that the rest of this plan's attempt may use."""
    inputs = (channel for host in plan.hosts for channel in host.inputs)
    is_needed = {
        "trainshed.supervisor.data.synced_folders": bool(plan.synced_folders),
        "trainshed.supervisor.data.pipe_mode": any(isinstance(each, PipeInput) for each in inputs),
        "trainshed.supervisor.serving.model_server_monitor": plan.serving is not None,
        "trainshed.supervisor.stacks": True,
        ARTIFACTS: plan.packs,
    }
    for module, needed in is_needed.items():
        if needed:
            import_module(module)
