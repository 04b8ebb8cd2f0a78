"""Defines what a forecast measures and concludes. `Forecast`'s JSON form is public."""

from enum import StrEnum

from msgspec import Struct

from trainshed.core.findings import Finding


class Measurement(Struct, kw_only=True):
    """Holds the figures of one sample run. Memory and disk are the largest of any host."""

    share: float = 0  # of the data that can be cut
    status: str
    findings: list[Finding]
    peak_memory_bytes: int
    disk_bytes: int
    artifact_bytes: int
    checkpoints: int  # numbered saves in the model folder
    seconds: float


class Estimate(Struct, frozen=True):
    estimate: float
    low: float
    high: float


class LimitFit(StrEnum):
    """Says whether the full run will fit a limit."""

    YES = "yes"
    CLOSE = "close"  # it lies within the range
    NO = "no"
    UNKNOWN = "unknown"


class JobLimits(Struct, frozen=True):
    instance_type: str
    memory_bytes: int
    disk_bytes: int
    max_run_seconds: int


class Forecast(Struct, kw_only=True):
    peak_memory_bytes: Estimate | None = None
    artifact_bytes: Estimate | None = None
    disk_bytes: Estimate | None = None
    seconds: Estimate | None = None
    limits: JobLimits
    will_do: dict[str, LimitFit]  # "instance", "volume" and "max_run"
    smallest_instance_type: str | None = None
    notes: list[str] = []  # why a figure is missing, and what else to know
    findings: list[Finding] = []
    samples: list[Measurement] = []
