"""Finds a job's settings and status wherever they stand: JSON, a Python dict, YAML or the log."""

import re
from contextlib import suppress
from datetime import datetime

from trainshed.core.evidence import FinalStatus, JobSettings
from trainshed.diagnosis.parsing.entries import unescape

ENDINGS = {
    "Completed": FinalStatus.COMPLETED,
    "Failed": FinalStatus.FAILED,
    "Stopped": FinalStatus.STOPPED,
}
_IS = r"""\\?["']? ?[:=] ?\\?["']?"""
_REASON = re.compile(
    r"""(?:FailureReason|failure_reason)["']? ?[:=] ?"""
    r"""(?:"((?:[^"\\]|\\.)*+)|'((?:[^'\\]|\\.)*+)|(\w.*))"""
)
_STATUS_LINE = re.compile(r"^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) (\w+) - ", re.MULTILINE)
_TRANSITION = re.compile(r'"Status": "(\w+)",[^{}]{0,300}?"StartTime": "([-\d]{10}.[\d:]{8})')
_SECONDARY_STATUSES = ("Starting", "Pending", "Downloading", "Training", "Uploading")


def read_settings(text: str) -> JobSettings:
    """Collects whichever of the job's settings the text shows."""

    def number(name: str) -> int | None:
        found = field(text, name, r"\d{1,9}")
        return int(found) if found else None

    listed = field(text, "SM_CHANNELS", r"\[[^][]{0,2000}\]")
    channels = re.findall(r"[\w.-]+", listed) if listed else fields(text, "ChannelName", r"[\w.-]+")
    secondary_statuses = [
        (at, name) for at, name in _STATUS_LINE.findall(text) if name in _SECONDARY_STATUSES
    ]
    described = [name for name in fields(text, "Status", r"\w+") if name in _SECONDARY_STATUSES]
    seen_secondary_statuses = [name for _, name in secondary_statuses] or described
    instance = re.search(r"\bml\.[a-z][\w-]{1,12}\.(?:\d*xlarge|large|medium)", text)
    return JobSettings(
        instance_type=instance[0] if instance else None,
        gpus=number("SM_NUM_GPUS"),
        volume_gb=number("VolumeSizeInGB"),
        max_run_seconds=number("MaxRuntimeInSeconds"),
        network_isolation=bool(field(text, "EnableNetworkIsolation", "[Tt]rue")),
        in_vpc="Subnets" in text,
        channels=channels if listed or channels else None,
        last_secondary_status=seen_secondary_statuses[-1] if seen_secondary_statuses else None,
        upload_seconds=_upload_seconds(text),
    )


def described_ending(text: str) -> FinalStatus | None:
    """Returns how a job ended, if the text has its description."""
    names = (f"{kind}JobStatus" for kind in ("Training", "Processing", "Transform"))
    statuses = (field(text, name, r"\w+") for name in names)
    return ENDINGS.get(next(filter(None, statuses), ""))


def described_reasons(text: str) -> list[str]:
    """Returns the description's failure reasons, and a status that says a time limit was hit."""
    reasons = [unescape(m[1] or m[2] or m[3] or "") for m in _REASON.finditer(text)][:5]
    return [*reasons, *fields(text, "SecondaryStatus", r"Max\w+Exceeded")[:1]]


def fields(text: str, name: str, value: str) -> list[str]:
    """Finds each value of the field `name` that matches the pattern `value`."""
    return re.findall(rf"{name}{_IS}({value})", text) if name in text else []


def field(text: str, name: str, value: str) -> str | None:
    return next(iter(fields(text, name, value)), None)


def _upload_seconds(text: str) -> float | None:
    steps = _STATUS_LINE.findall(text) or [(at, name) for name, at in _TRANSITION.findall(text)]
    began = next((at for at, name in steps if name == "Uploading"), None)
    with suppress(ValueError):
        if began:
            return (
                datetime.fromisoformat(steps[-1][0]) - datetime.fromisoformat(began)
            ).total_seconds()
    return None
