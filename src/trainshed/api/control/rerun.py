"""Starts a job again, for `trainshed rerun` and the console."""

import threading

from msgspec.structs import replace

from trainshed.api.control.registry import Context, operation
from trainshed.api.sagemaker.translate import to_spec
from trainshed.aws.models import load_model
from trainshed.aws.service import Reply, Request
from trainshed.aws.validation import validate
from trainshed.jobs.rerun_checkpoints import RerunCheckpoints
from trainshed.model import rerunning
from trainshed.model.errors import UserError
from trainshed.model.job import Job
from trainshed.overseers.hub import Hub
from trainshed.store.jobs import NameTaken

_ONE_AT_A_TIME = threading.Lock()


@operation("RerunJob")
def rerun_job(request: Request, context: Context) -> Reply:
    """Takes the request that DescribeRequest gave, with the client's changes."""
    first, changed = context.job(request), request.get("request")
    return {
        "notices": start_rerun(
            context.hub, first, changed, request.get("resume"), request.caller.user
        )
    }


def start_rerun(
    hub: Hub, first: Job, request: rerunning.Request, resume: bool | None, owner: str | None
) -> list[str]:
    """Creates the job with checkpoint folders of its own, and returns what to tell the user.

    If `resume` is None, the first job's status decides whether it resumes.
    """
    model = load_model("sagemaker")
    validate(model, model.shape(model.operations["CreateTrainingJob"].input), request)
    hub.experiments.admit(request.get("ExperimentConfig", {}))
    # Two reruns at once would choose the same name, and copy into the same folder.
    with _ONE_AT_A_TIME:
        checkpoints = RerunCheckpoints(first, request, resume, hub.jobs.services.store.objects)
        spec = to_spec(checkpoints.request, first.spec.region, owner=owner)
        spec = replace(spec, notices=[*spec.notices, *checkpoints.notices()])
        try:
            with checkpoints.copied():
                hub.jobs.create(spec, checkpoints.request, hub.jobs.records.tags(first.id))
        except NameTaken:
            raise UserError(
                f"Another run has just taken the name {spec.name}.", fix="Try again."
            ) from None
    return checkpoints.notices()
