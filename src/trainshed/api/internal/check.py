"""Runs pre-flight on a request without creating a job, for `check`."""

from pathlib import Path

import msgspec

from trainshed.api.internal.router import InternalContext, operation
from trainshed.aws_protocol.service import Reply, Request
from trainshed.core.errors import BadRequest
from trainshed.core.findings import Cause
from trainshed.diagnosis.helpers import error
from trainshed.job_kinds.training.spec import to_spec
from trainshed.jobs.inputs.s3_listing import Listings
from trainshed.jobs.prepare import preflight
from trainshed.preflight.run import PreflightReport


@operation("CheckJob")
def check_job(request: Request, context: InternalContext) -> Reply:
    """Returns pre-flight's report on a request, which a dry run has already validated."""
    config, source = context.app.config.for_new_work(), request.get("source")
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
