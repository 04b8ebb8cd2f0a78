"""Has the server run a job on growing samples, one after another."""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from trainshed.client.connection import Connection, Refused
from trainshed.core.findings import Cause, Finding, Severity
from trainshed.core.forecast import Forecast, JobLimits, Measurement
from trainshed.core.instances import InstanceType
from trainshed.core.job import Status
from trainshed.forecast.report import conclude, without_figures
from trainshed.util.units import format_duration, format_size

STEPS = 4
# In a shorter run, cold caches and a first pip install would be taken for the job's own time.
WARM_UP_SECONDS = 120
_POLL_SECONDS = 0.05

Say = Callable[[str], None]


def make_forecast(
    connection: Connection, request: dict[str, Any], region: str, largest_share: float, say: Say
) -> Forecast:
    job = {"request": request, "region": region}
    described = connection.call("trainshed", "DescribeLimits", **job)
    limits = msgspec.convert(described["limits"], JobLimits)
    if errors := _certain_failures(connection, job):
        return without_figures(limits, "Nothing was run, because the job would fail.", errors)
    samples: list[Measurement] = []
    warm = False
    while len(samples) < STEPS:
        size = {"step": len(samples) + 1, "steps": STEPS, "largest_share": largest_share}
        try:
            started = connection.call("trainshed", "StartTrial", **job, **size)
        except Refused as refusal:
            return without_figures(limits, str(refusal), samples=samples)
        sample = _await(connection, started["name"], say)
        sample.share = started["share"]
        if sample.status != Status.COMPLETED:
            why = (
                f"The run on {sample.share:.1%} of the data ended as {sample.status}. The sample "
                "itself may be the cause, if files name one another or the rows are sorted."
            )
            return without_figures(limits, why, sample.findings, samples)
        if warm or sample.seconds > WARM_UP_SECONDS:
            sample.findings = []
            samples.append(sample)
        took = f"{format_size(sample.peak_memory_bytes)}, {format_duration(sample.seconds)}"
        say(f"Ran on {sample.share:.1%} of the data: {took}" + ("" if samples else " (warming up)"))
        warm = True
    return conclude(samples, limits, msgspec.convert(described["choices"], list[InstanceType]))


def _certain_failures(connection: Connection, job: dict[str, Any]) -> list[Finding]:
    if job["request"].get("Environment", {}).get("TRAINSHED_PREFLIGHT", "").lower() == "off":
        return []
    review = connection.call("trainshed", "CheckJob", **job, on_aws=False)["review"]
    findings = msgspec.convert(review["findings"], list[Finding])
    # Samples fit where the whole doesn't, and the forecast says how much is needed.
    return [f for f in findings if f.severity is Severity.ERROR and f.cause is not Cause.DISK_FULL]


def _await(connection: Connection, name: str, say: Say) -> Measurement:
    said, next_word = "", time.monotonic() + 5
    try:
        while not (reply := connection.call("trainshed", "MeasureTrial", name=name))["measurement"]:
            if reply["doing"] != said and time.monotonic() > next_word:
                said, next_word = reply["doing"], time.monotonic() + 5
                say(f"{name}: {said}")
            time.sleep(_POLL_SECONDS)
        return msgspec.convert(reply["measurement"], Measurement)
    finally:
        connection.call("trainshed", "DiscardTrial", name=name)
