"""Registers SageMaker operations, and gives the engine's errors AWS's codes."""

import functools
from collections.abc import Callable

from trainshed.api.sagemaker.translate import job_arn
from trainshed.aws.errors import AwsError
from trainshed.aws.service import Handler, Reply, Request, Service
from trainshed.jobs.engine import Jobs
from trainshed.model.errors import UserError
from trainshed.store.jobs import MAX_TAGS, NameTaken, NoSuchJob, TooManyTags

service: Service[Jobs] = Service("sagemaker")


def operation(name: str, *, for_jobs: bool = False) -> Callable[[Handler[Jobs]], Handler[Jobs]]:
    """A running job's own keys may call it only if `for_jobs`."""

    def register(handler: Handler[Jobs]) -> Handler[Jobs]:
        @functools.wraps(handler)
        def translated(request: Request, jobs: Jobs) -> Reply:
            if request.caller.job and not for_jobs:
                raise AwsError("AccessDeniedException", f"A job's own keys can't call {name}.")
            try:
                if capture := jobs.captures.find(request.caller.access_key):
                    if name == "CreateTrainingJob":
                        capture.add(request.params, request.region)
                        return {
                            "TrainingJobArn": job_arn(request.region, request["TrainingJobName"])
                        }
                    capture.hold_if_about(request.get("TrainingJobName"))
                return handler(request, jobs)
            except NoSuchJob:
                # The model lists ResourceNotFound, but this is what AWS sends and clients expect.
                raise invalid("Requested resource not found.") from None
            except NameTaken as error:
                raise AwsError(
                    "ResourceInUse",
                    "Training job names must be unique within an AWS account and region, and a "
                    f"training job with this name already exists ({error})",
                ) from None
            except TooManyTags:
                raise invalid(f"A resource can have at most {MAX_TAGS} tags.") from None
            except UserError as error:
                raise invalid(str(error)) from None

        return service.operation(name)(translated)

    return register


def invalid(message: str) -> AwsError:
    return AwsError("ValidationException", message)
