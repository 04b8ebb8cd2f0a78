"""Loads the pre-flight cases in tests/preflight/cases, and checks them without a server.

A case is one `NAME.py`, which the job gets as train.py, or a folder that is the job's source_dir.
The comment `# finds: SEVERITY CAUSE` marks the line at which a finding is expected. The job's
settings are TOML in a comment block in train.py, with the keys of `Settings`:

    # /// job
    # image = "pytorch-training:2.3.0-cpu-py311"
    # network_isolation = true
    # ///
"""

import codecs
import io
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
from support.jobs import REGISTRY, ROLE, merged, tarball
from support.server import REPOSITORY

from trainshed.config import Config
from trainshed.core.instances import catalogue
from trainshed.job_kinds.training.spec import to_spec
from trainshed.preflight.files import FileTree
from trainshed.preflight.input import PreflightInput
from trainshed.preflight.run import run_checks
from trainshed.runtimes.provider import Runtimes
from trainshed.util.units import parse_size

CASES = REPOSITORY / "tests/preflight/cases"
_SETTINGS_BLOCK = re.compile(r"^# /// job\n(.*?)^# ///$", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"# finds: (\w+ [\w-]+)")


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    image: str | None = None  # one of AWS's; without it, the job uses the tests' own Python
    entry_point: str = "train.py"
    instance_type: str = "ml.m5.large"
    instance_count: int = 1
    memory: str | None = None  # replaces the instance type's
    hyperparameters: dict[str, str] = {}
    network_isolation: bool = False
    spot: bool = False
    data: dict[str, int] = msgspec.field(  # the size of each file in the channel "train"
        default_factory=lambda: {"train.csv": 4}
    )
    # These three describe what git or an editor might not keep as it is.
    files: dict[str, str] = {}  # more files for source_dir
    bom: list[str] = []  # files that get a byte order mark
    crlf: list[str] = []  # files that get Windows line endings
    # These two replace the marker when there is no line to put it on.
    finds: str | None = None
    at: str | None = None


@dataclass(frozen=True)
class Case:
    """A job's source files and settings, with the findings that are expected of it."""

    name: str
    files: dict[str, bytes]
    settings: Settings
    expected: list[tuple[str, str | None]]  # ("error missing-module", "train.py:3")

    def request_changes(self):
        """Returns the parts of a CreateTrainingJob request that the settings decide."""
        settings = self.settings
        changes = {
            "HyperParameters": settings.hyperparameters,
            "ResourceConfig": {
                "InstanceType": settings.instance_type,
                "InstanceCount": settings.instance_count,
            },
            "EnableNetworkIsolation": settings.network_isolation,
        }
        if settings.spot:
            changes["EnableManagedSpotTraining"] = True
            changes["StoppingCondition"] = {"MaxWaitTimeInSeconds": 7200}
        return changes


def load_cases(group):
    """Returns the cases in one folder of tests/preflight/cases."""
    paths = sorted((CASES / group).iterdir())
    return [_load_case(path) for path in paths if path.name != "__pycache__"]


def script_case(script, **settings):
    """Makes a case of a script that a test has generated."""
    return Case("generated", {"train.py": script.encode()}, Settings(**settings), [])


def check_case(case, runtimes_folder):
    """Runs pre-flight on a case in this process, and returns its report."""
    settings = case.settings
    on_aws = settings.image is not None
    image = f"{REGISTRY}/{settings.image}" if on_aws else "mapped"
    spec = to_spec(_request(case, image), "us-east-1", runs_here=not on_aws)
    instance = catalogue()[settings.instance_type]
    if settings.memory:
        instance = msgspec.structs.replace(instance, memory_bytes=parse_size(settings.memory))
    installed = Runtimes(runtimes_folder).contents(image, {"mapped": sys.executable}, on_aws=on_aws)
    job = PreflightInput(
        spec=spec,
        instances={host.name: instance for host in spec.hosts},
        channels={"train": FileTree(settings.data)},
        code=FileTree.from_archive(io.BytesIO(tarball(case.files))),
        installed=installed,
        no_internet_reason=Config().no_internet_reason(spec),
        on_aws=on_aws,
    )
    return run_checks(job)


def _load_case(path: Path):
    if path.is_dir():
        found = (each for each in path.rglob("*") if "__pycache__" not in each.parts)
        texts = {str(each.relative_to(path)): each.read_text() for each in found if each.is_file()}
    else:
        texts = {"train.py": path.read_text()}
    block = _SETTINGS_BLOCK.search(texts["train.py"])
    toml = re.sub(r"(?m)^# ?", "", block[1]) if block else ""
    settings = msgspec.toml.decode(toml, type=Settings)
    expected = [
        (marker[1], f"{name}:{number}")
        for name, text in texts.items()
        for number, line in enumerate(text.splitlines(), start=1)
        if (marker := _MARKER.search(line))
    ]
    if settings.finds:
        expected.append((settings.finds, settings.at))
    files = {name: text.encode() for name, text in (texts | settings.files).items()}
    for name in settings.crlf:
        files[name] = files[name].replace(b"\n", b"\r\n")
    for name in settings.bom:
        files[name] = codecs.BOM_UTF8 + files[name]
    return Case(path.stem, files, settings, expected)


def _request(case, image):
    source = {"S3DataType": "S3Prefix", "S3Uri": "s3://bucket/data/"}
    base = {
        "TrainingJobName": "job",
        "RoleArn": ROLE,
        "AlgorithmSpecification": {"TrainingImage": image, "TrainingInputMode": "File"},
        "HyperParameters": {
            "sagemaker_program": f'"{case.settings.entry_point}"',
            "sagemaker_submit_directory": '"s3://bucket/sourcedir.tar.gz"',
        },
        "InputDataConfig": [{"ChannelName": "train", "DataSource": {"S3DataSource": source}}],
        "OutputDataConfig": {"S3OutputPath": "s3://bucket/out"},
        "ResourceConfig": {"VolumeSizeInGB": 30},
        "StoppingCondition": {"MaxRuntimeInSeconds": 3600},
    }
    return merged(base, case.request_changes())
