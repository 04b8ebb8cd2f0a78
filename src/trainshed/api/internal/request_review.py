"""Holds one job's request to AWS's rules and to pre-flight, without creating the job."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trainshed.app import App
from trainshed.controllers.tuning import autotune
from trainshed.controllers.tuning.spec import to_tuning_job
from trainshed.controllers.tuning.trials import first_requests
from trainshed.core.errors import BadRequest
from trainshed.core.findings import Cause
from trainshed.core.spec import JobKind, JobSpec
from trainshed.diagnosis.helpers import error
from trainshed.job_kinds.base import RequestContext
from trainshed.job_kinds.registry import KINDS
from trainshed.job_kinds.training.spec import to_spec
from trainshed.jobs.inputs.s3_listing import Listings
from trainshed.jobs.prepare import preflight
from trainshed.jobs.prepare.image_program import examine_image
from trainshed.preflight.run import PreflightReport
from trainshed.request_rules.rule import PROCESSING, TUNING, Call, Effect, Json
from trainshed.request_rules.table import breaches

INVALID = "everything else: the request is invalid"


@dataclass(frozen=True)
class RequestReviewer:
    """Reviews training, processing and tuning requests that fit botocore's model."""

    app: App
    region: str
    on_aws: bool
    skip_s3: bool = False
    source: Path | None = None  # a folder to read in place of the job's code
    reads_images: bool = False  # the caller may read this machine's image archives

    def review(
        self, operation: str, params: Json, is_pending: Callable[[str], bool] = lambda uri: False
    ) -> PreflightReport:
        """Returns what is wrong with a request. `is_pending` says if an input is yet to be made."""
        call = Call(operation, params, self.region, self.app.store, self.app.config())
        if refusals := [each.finding() for each in breaches(call, Effect.REFUSED)]:
            return PreflightReport(refusals, [INVALID])
        report = _only_on_aws(call) if self.on_aws else PreflightReport([], [])
        try:
            parts = [self._examine(each, is_pending) for each in self._specs(operation, params)]
        except BadRequest as refusal:
            parts = [invalid(str(refusal))]
        for part in parts:
            report.findings += part.findings
            report.skipped += part.skipped
        report.imports_checked = all(part.imports_checked for part in parts)
        return report

    def _specs(self, operation: str, params: Json) -> list[JobSpec | str]:
        """Returns each job that a request would run, or the reason why it can't be examined."""
        if operation == PROCESSING:
            context = RequestContext(self.region, None)
            return [KINDS[JobKind.PROCESSING].to_spec(params, context)]
        requests = [params]
        if operation == TUNING:
            search = {k: v for k, v in params.items() if k != "WarmStartConfig"}
            tuning_job = to_tuning_job(autotune.completed(search), self.app.resources)
            requests = first_requests(tuning_job, params["HyperParameterTuningJobName"])
        return [_obstacle(each) or to_spec(each, self.region, runs_here=False) for each in requests]

    def _examine(self, spec: JobSpec | str, is_pending: Callable[[str], bool]) -> PreflightReport:
        if isinstance(spec, str):
            return PreflightReport([], [f"everything else: {spec}"])
        config = self.app.config.for_new_work()
        report = preflight.examine(
            Listings(self.app.store, spec),
            config,
            self.app.runtimes,
            on_aws=self.on_aws,
            skip_s3=self.skip_s3,
            source=self.source,
            is_pending=is_pending,
        )
        if self.on_aws and self.reads_images:
            image = examine_image(spec, config, self.app.runtimes)
            report.findings += image.findings
            report.skipped += image.skipped
        return report


def invalid(message: str, fix: str = "correct the request") -> PreflightReport:
    return PreflightReport([error(Cause.INVALID_REQUEST, message.rstrip("."), fix)], [INVALID])


def _only_on_aws(call: Call) -> PreflightReport:
    """Reports what runs here and AWS would refuse, and skips what depends on the account."""
    unknown = breaches(call, Effect.UNKNOWN_ON_AWS)
    return PreflightReport(
        [each.finding() for each in breaches(call, Effect.RUNS_ONLY_HERE)],
        [f"what only AWS knows: {each.summary.rstrip('.')}" for each in unknown],
    )


def _obstacle(training_request: Json) -> str | None:
    if not training_request.get("AlgorithmSpecification", {}).get("TrainingImage"):
        return "the job names no TrainingImage"
    if training_request.get("ResourceConfig", {}).get("InstancePreferences"):
        return "AWS chooses the job's instance type"
    return None
