"""Runs a forecast's jobs: each reads a sample, and writes only to a bucket of its own."""

import secrets
import time
from contextlib import suppress
from typing import Any

from msgspec import structs

from trainshed.core.errors import BadRequest
from trainshed.core.forecast import Measurement
from trainshed.core.job import Job
from trainshed.core.spec import FileSystemSource, JobSpec, S3Location, SampleRun
from trainshed.jobs.errors import WrongStatus
from trainshed.jobs.inputs.s3_listing import Listings
from trainshed.jobs.service import JobService
from trainshed.store.job_search import JobQuery
from trainshed.store.store import Store

PREFIX = "trainshed-forecast-"


def start_sample_run(
    jobs: JobService,
    store: Store,
    spec: JobSpec,
    request: dict[str, Any],
    step: int,
    steps: int,
    largest_share: float,
) -> tuple[str, float]:
    """Starts a sample run, and returns its name and the share of the data that it really has."""
    name = PREFIX + secrets.token_hex(5)
    sample_run = SampleRun(step, steps, largest_share, name)
    sampler = Listings(store, spec).sampler()
    if problem := sampler.problem():
        raise BadRequest(f"The data can't be sampled: {problem}.")
    share = sampler.share_taken(sample_run)
    jobs.create(_redirected(spec, sample_run), request | {"TrainingJobName": name}, {})
    return name, share


def measure(store: Store, name: str) -> Measurement | None:
    """Returns what a sample run used, or None until it has ended."""
    job = _sample_run(store, name)
    state, attempt, model = job.state, job.state.attempt, job.spec.model_location
    if not state.status.ended:
        return None
    artifact = store.objects.files(model.bucket, model.key)
    return Measurement(
        status=state.status,
        findings=state.findings,
        peak_memory_bytes=max((each.peak_memory for each in attempt.exits), default=0),
        disk_bytes=max((each.peak_disk for each in attempt.exits), default=0),
        artifact_bytes=sum(stored.size for stored in artifact),
        checkpoints=max((each.model_checkpoints for each in attempt.exits), default=0),
        seconds=state.trained_seconds,
    )


def discard(jobs: JobService, store: Store, name: str) -> None:
    _sample_run(store, name)
    with suppress(WrongStatus):
        jobs.stop(name)
    jobs.await_end(name)
    objects = store.objects
    if objects.has_bucket(name):
        objects.delete_many(name, [stored.key for stored in objects.files(name, "")])
        objects.buckets.delete(name)
    jobs.delete(name)


def discard_ended_sample_runs(jobs: JobService, store: Store) -> None:
    """Deletes the sample runs that a killed forecast has left."""
    for job in list(store.jobs.scan(JobQuery(name_contains=PREFIX))):
        if job.spec.sample_run and job.state.ended and job.state.ended < time.time() - 60:
            discard(jobs, store, job.spec.name)


def _sample_run(store: Store, name: str) -> Job:
    job = store.jobs.get(name)
    if job.spec.sample_run is None:
        raise WrongStatus(f"{name} isn't one of a forecast's runs.")
    return job


def _redirected(spec: JobSpec, sample_run: SampleRun) -> JobSpec:
    """Returns the spec with all that the job writes sent to the scratch bucket."""
    name, scratch = sample_run.scratch_bucket, S3Location(sample_run.scratch_bucket, "")
    folders = [
        structs.replace(folder, destination=scratch / f"synced-{index}")
        for index, folder in enumerate(spec.synced_folders)
    ]
    # Scripts are often told these places too, as TensorFlow's are by model_dir.
    places = {str(spec.output).removesuffix("/output"): str(scratch / "job")}
    for real, ours in zip(spec.synced_folders, folders, strict=True):
        if real.destination.key:
            places[str(real.destination).rstrip("/")] = str(ours.destination)

    def moved(settings: dict[str, str]) -> dict[str, str]:
        settings = dict(settings)
        for key in settings.keys() - {"sagemaker_submit_directory", "SAGEMAKER_SUBMIT_DIRECTORY"}:
            for real, ours in places.items():
                settings[key] = settings[key].replace(real, ours)
        return settings

    return structs.replace(
        spec,
        aws_name=name,
        arn=spec.arn.removesuffix(spec.name) + name,
        sample_run=sample_run,
        output=scratch / "job/output",
        synced_folders=folders,
        details=structs.replace(spec.details, hyperparameters=moved(spec.hyperparameters)),
        environment=moved(spec.environment),
        channels=[
            structs.replace(channel, source=structs.replace(channel.source, writable=False))
            if isinstance(channel.source, FileSystemSource)
            else channel
            for channel in spec.channels
        ],
        spot=False,
        max_wait_seconds=None,
        keep_alive_seconds=0,
        pool_key=name,
    )
