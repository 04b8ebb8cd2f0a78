"""Puts a support bundle together."""

import json
import platform
import tarfile
import zipfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import click
import msgspec

from trainshed.cli.common import connect
from trainshed.cli.subjects import Subject
from trainshed.diagnosis.findings import amended
from trainshed.diagnosis.folding import folded_log
from trainshed.diagnosis.reading.entries import Entry
from trainshed.diagnosis.reading.files import BUNDLE_JOB, BUNDLE_LOG
from trainshed.diagnosis.redaction import Redactor
from trainshed.diagnosis.wording import describe
from trainshed.model.archives import BoundedMember
from trainshed.model.errors import UserError
from trainshed.model.events import notice
from trainshed.model.units import MIB, count

REPORT_LINES = 15
SOURCE_SUFFIXES = (".py", ".sh", "requirements.txt")
MAX_SOURCE_BYTES = MIB


def write_bundle(
    subject: Subject, output: Path, with_code: bool, fetch_source: bool
) -> list[tuple[str, str]]:
    """Returns each placeholder with what it stands for, which the bundle itself never says."""
    findings = subject.findings if with_code else [amended(f, code=None) for f in subject.findings]
    verdict = [line for finding in findings for line in describe(finding)]
    log = folded_log(subject.log, with_code)
    texts = {
        "report.md": _report(subject, verdict, log),
        # The findings come first, since they rest on more than is left in the log.
        BUNDLE_LOG: "\n".join([*map(notice, verdict), *log, ""]),
        "versions.txt": "\n".join([*_versions(), *subject.packages, ""]),
    }
    documents: dict[str, Any] = {"findings.json": {"findings": findings}}
    if job := subject.description:
        reason = folded_log([Entry(job.get("FailureReason", ""))], with_code)
        documents |= {
            BUNDLE_JOB: job | {"FailureReason": "\n".join(reason)},
            "meters.json": subject.meters,
        }
        texts |= dict(_source(subject)) if fetch_source else {}
    documents = json.loads(json.dumps(msgspec.to_builtins(documents, enc_hook=str)))
    redactor = Redactor([texts, documents])
    files = redactor.apply(texts)
    files |= {
        name: json.dumps(redactor.apply(value), indent=2) for name, value in documents.items()
    }
    kinds = [f"{count(number, 'value')}: {kind}" for kind, number in redactor.counts().items()]
    files["replaced.txt"] = "\n".join(["Replaced throughout:", *(kinds or ["nothing"]), ""])
    try:
        with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as bundle:
            for name, text in files.items():
                bundle.writestr(name, text.encode(errors="replace"))
    except OSError as error:
        raise UserError(f"Can't write {output}: {error.strerror}.") from error
    return redactor.replaced()


def _report(subject: Subject, verdict: list[str], log: list[str]) -> str:
    job = subject.description or {}
    resources = job.get("ResourceConfig", {})
    facts = {
        "Status": subject.status,
        "Image": job.get("AlgorithmSpecification", {}).get("TrainingImage", "").rpartition("/")[2],
        "Instances": "InstanceType" in resources
        and f"{resources['InstanceCount']} x {resources['InstanceType']}",
        "Volume": "VolumeSizeInGB" in resources and f"{resources['VolumeSizeInGB']} GB",
    }
    for meter in ("MemoryUtilization", "DiskUtilization"):
        peaks = [max(series[meter]) for series in subject.meters.values() if meter in series]
        facts[f"Highest {meter}"] = f"{max(peaks):.0f}%" if peaks else None
    # Indented blocks, which nothing in a log can close.
    return "\n".join(
        [
            "## SageMaker training job\n",
            *(
                f"- {label}: `{str(value).replace('`', ' ')}`"
                for label, value in facts.items()
                if value
            ),
            "\nWhat trainshed makes of it:\n",
            *(f"    {line}" for line in verdict or ["no failure found"]),
            "\nThe end of the log:\n",
            *(f"    {line[:200]}" for line in log[-REPORT_LINES:]),
            "",
        ]
    )


def _versions() -> list[str]:
    return [f"trainshed {version('trainshed')}", f"{platform.system()} {platform.machine()}"]


def _source(subject: Subject) -> Iterator[tuple[str, str]]:
    """Programs only: source_dir often holds data too."""
    from trainshed.client.remote_job import RemoteJob

    job = RemoteJob.here((subject.description or {})["TrainingJobName"], connect())
    for name, content in job.source_files():
        if name.endswith(".tar.gz"):
            yield from _programs_in(content)
        elif _is_program(name, 0):
            yield _inside_bundle(name), content.read(MAX_SOURCE_BYTES).decode(errors="replace")


def _programs_in(content: IO[bytes]) -> Iterator[tuple[str, str]]:
    try:
        with tarfile.open(fileobj=content, mode="r|*", tarinfo=BoundedMember) as archive:
            for member in archive:
                wanted = member.isfile() and _is_program(member.name, member.size)
                if wanted and (file := archive.extractfile(member)):
                    yield _inside_bundle(member.name), file.read().decode(errors="replace")
    except tarfile.TarError as error:  # which may be just why the job failed
        click.echo(f"Warning: Can't read all of the job's source archive: {error}", err=True)


def _is_program(name: str, size: int) -> bool:
    return name.endswith(SOURCE_SUFFIXES) and size <= MAX_SOURCE_BYTES


def _inside_bundle(name: str) -> str:
    return "/".join(["source", *(part for part in name.split("/") if part.strip("."))])
