"""For `check` and `forecast`."""

import time
from pathlib import Path

import msgspec

from trainshed.api.internal.router import InternalContext, name_in, operation
from trainshed.aws_protocol.service import Reply, Request
from trainshed.config import load_config
from trainshed.core.findings import Cause
from trainshed.core.forecast import JobLimits
from trainshed.diagnosis.helpers import error
from trainshed.forecast import sample_runs
from trainshed.job_kinds.training.spec import to_spec
from trainshed.jobs.errors import BadRequest, WrongStatus
from trainshed.jobs.inputs.s3_listing import Listings
from trainshed.jobs.prepare import allocation, preflight
from trainshed.preflight.run import PreflightReport


@operation("OpenCapture")
def open_capture(request: Request, context: InternalContext) -> Reply:
    return {"keys": msgspec.to_builtins(context.jobs.dry_runs.open(request.caller.user).keys)}


@operation("ReadCapture")
def read_capture(request: Request, context: InternalContext) -> Reply:
    dry_run = context.jobs.dry_runs.find(request["access_key"])
    if dry_run is None:
        raise WrongStatus("The server has restarted since the command began. Run it again.")
    dry_run.last_read = time.monotonic()
    return {"awaited": dry_run.awaited, "requests": dry_run.requests if request.get("all") else []}


@operation("CloseCapture")
def close_capture(request: Request, context: InternalContext) -> Reply:
    context.jobs.dry_runs.close(request["access_key"])
    return {}


@operation("CheckJob")
def check_job(request: Request, context: InternalContext) -> Reply:
    """The request is one that a capture has taken, so it fits botocore's model."""
    config, source = load_config(context.store.home.config), request.get("source")
    if source and request.caller.user:
        raise BadRequest(
            "--source is read by the server, so it can't be used from another machine."
        )
    try:
        spec = to_spec(request["request"], request["region"], runs_here=False)
        review = preflight.examine(
            Listings(context.store, spec),
            config,
            context.app.runtimes,
            on_aws=request["on_aws"],
            skip_s3=request.get("skip_s3", False),
            source=Path(source) if source else None,
        )
    except BadRequest as refusal:
        finding = error(Cause.INVALID_REQUEST, str(refusal).rstrip("."), "correct the request")
        review = PreflightReport([finding], ["everything else: the request is invalid"])
    return {"review": msgspec.to_builtins(review)}


@operation("DescribeLimits")
def describe_limits(request: Request, context: InternalContext) -> Reply:
    spec = to_spec(request["request"], request["region"])
    config = load_config(context.store.home.config)
    instances = (allocation.instance_type(host.instance_type, config) for host in spec.hosts)
    instance = min(instances, key=lambda each: each.memory_bytes)
    disk = instance.local_disk_bytes or spec.volume_bytes
    return msgspec.to_builtins(  # type: ignore[no-any-return]
        {
            "limits": JobLimits(instance.name, instance.memory_bytes, disk, spec.max_run_seconds),
            "choices": allocation.alternatives(instance, config),
        }
    )


@operation("StartTrial")
def start_trial(request: Request, context: InternalContext) -> Reply:
    spec = to_spec(request["request"], request["region"], owner=request.caller.user)
    size = request["step"], request["steps"], request["largest_share"]
    name, share = sample_runs.start_sample_run(
        context.jobs, context.store, spec, request["request"], *size
    )
    return {"name": name, "share": share}


@operation("MeasureTrial")
def measure_trial(request: Request, context: InternalContext) -> Reply:
    doing = context.job(request).state.transitions[-1].message
    measurement = sample_runs.measure(context.store, name_in(request))
    return {"doing": doing, "measurement": msgspec.to_builtins(measurement)}


@operation("DiscardTrial")
def discard_trial(request: Request, context: InternalContext) -> Reply:
    sample_runs.discard(context.jobs, context.store, context.job(request).spec.name)
    return {}
