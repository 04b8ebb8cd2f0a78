"""Finds a job's processes and makes copies of ended jobs, for `shell` and `stack`."""

import msgspec

from trainshed.api.internal.router import InternalContext, operation
from trainshed.aws_protocol.service import Reply, Request
from trainshed.jobs import debug


@operation("LocateHost")
def locate_host(request: Request, context: InternalContext) -> Reply:
    job = context.job(request)
    found = debug.locate(context.jobs, job, request["host"])
    node = job.state.attempt.nodes.get(request["host"])
    return {"pid": found and found.pid, "machine": found and found.machine, "node": node}


@operation("DumpStacks")
def dump_stacks(request: Request, context: InternalContext) -> Reply:
    job = context.job(request)
    return {"processes": msgspec.to_builtins(debug.stacks(context.jobs, job))}


@operation("RecreateJob")
def recreate_job(request: Request, context: InternalContext) -> Reply:
    return {"name": debug.create_debug_job(context.jobs, context.job(request), request.caller.user)}
