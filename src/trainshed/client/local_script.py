"""An ordinary script with its local folders, as a training job."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil

from trainshed.client.source_folder import SourceFolder, survey
from trainshed.client.transfers import ROOT, Transfers
from trainshed.model.account import DEFAULT_ROLE_ARN
from trainshed.model.errors import UserError
from trainshed.model.instances import catalogue
from trainshed.model.units import GIB
from trainshed.runtimes.images import LOCAL_PYTHON
from trainshed.store.layout import Home

MAX_RUN_SECONDS = 5 * 86_400
SPARE_VOLUME_GB = 100
LAUNCHERS = {"torchrun": "torch_distributed", "mpi": "mpi"}


@dataclass(frozen=True, kw_only=True)
class LocalScript:
    script: Path
    source: Path
    inputs: Mapping[str, str]  # each a path or an S3 URI
    hyperparameters: Mapping[str, str]
    metrics: Mapping[str, str]
    environment: Mapping[str, str]
    out: Path | None
    image: str
    instance_type: str
    hosts: int
    launcher: str | None

    def __post_init__(self) -> None:
        if not _absolute(self.script).is_relative_to(_absolute(self.source)):
            raise UserError(f"{self.script} isn't in the source folder, {self.source}.")
        for name, path in self.local_inputs.items():
            if not path.exists():
                raise UserError(f"--input {name}: there is no {path}.")

    @property
    def entry_point(self) -> str:
        return str(_absolute(self.script).relative_to(_absolute(self.source)))

    @property
    def local_inputs(self) -> dict[str, Path]:
        local = {name: at for name, at in self.inputs.items() if not at.startswith("s3://")}
        return {name: Path(at).expanduser() for name, at in local.items()}

    def places(self) -> dict[str, str]:
        """Where the script's own relative paths lead in the job, below /opt/ml."""
        pairs = [(self.out, "model")] if self.out else []
        for name, path in self.local_inputs.items():
            pairs.append((path, f"input/data/{name}" + (f"/{path.name}" if path.is_file() else "")))
        root, script = _absolute(self.source), _absolute(self.script)
        places: dict[str, str] = {}
        for path, target in sorted((_absolute(path), target) for path, target in pairs):
            if path.is_relative_to(root) and not script.is_relative_to(path):
                relative = path.relative_to(root)
                if not any(relative.is_relative_to(other) for other in places):
                    places[str(relative)] = target
        return places

    def code(self, image: str | None = None) -> SourceFolder:
        return code_for(self.source, self.places(), image or self.image)

    def request(self, name: str | None, transfers: Transfers) -> dict[str, Any]:
        """Sends its code and inputs to S3 on the way."""
        links = {path: "../" * (path.count("/") + 1) + to for path, to in self.places().items()}
        code = transfers.send_archive(self.code(), links)
        sent = {key: transfers.send_input(path) for key, path in self.local_inputs.items()}
        uris = {**self.inputs, **{key: str(location) for key, (location, _) in sent.items()}}
        settings: dict[str, object] = {
            "sagemaker_program": self.entry_point,
            "sagemaker_submit_directory": str(code),
        }
        settings |= {f"sagemaker_{LAUNCHERS[self.launcher]}_enabled": True} if self.launcher else {}
        metrics = [{"Name": key, "Regex": regex} for key, regex in self.metrics.items()]
        channels = [_channel(key, uri) for key, uri in uris.items()]
        stem = re.sub(r"[^a-zA-Z0-9]+", "-", self.script.stem)[:39].strip("-") or "script"
        return {
            "TrainingJobName": name or f"{stem}-{datetime.now():%Y-%m-%d-%H-%M-%S-%f}"[:-3],
            "RoleArn": DEFAULT_ROLE_ARN,
            "AlgorithmSpecification": {
                "TrainingImage": self.image,
                "TrainingInputMode": "File",
                "MetricDefinitions": metrics,
            },
            "HyperParameters": {key: encoded(text) for key, text in self.hyperparameters.items()}
            | {key: json.dumps(value) for key, value in settings.items()},
            "Environment": dict(self.environment),
            **({"InputDataConfig": channels} if channels else {}),
            "OutputDataConfig": {"S3OutputPath": str(ROOT / "jobs")},
            "ResourceConfig": {
                "InstanceType": self.instance_type,
                "InstanceCount": self.hosts,
                "VolumeSizeInGB": SPARE_VOLUME_GB + sum(size for _, size in sent.values()) // GIB,
            },
            "StoppingCondition": {"MaxRuntimeInSeconds": MAX_RUN_SECONDS},
        }


def code_for(root: Path, linked: Mapping[str, str], image: str) -> SourceFolder:
    """The user's own environment has its packages already, so nothing may be installed over it."""
    installers = ("requirements.txt", "setup.py") if image.startswith(LOCAL_PYTHON) else ()
    unwanted = [root / name for name in (*linked, *installers)]
    return survey(root, [*unwanted, Home.from_environment().path])


def encoded(text: str) -> str:
    """Values are read as JSON in the job, which would turn 1.10 into 1.1, and true into True."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if str(value) != text and not (isinstance(value, float) and "e" in text.lower()):
            return json.dumps(text)
    return text


def default_source(script: Path) -> Path:
    """`python src/train.py` would find its files from here."""
    return script.parent if script.is_absolute() or ".." in script.parts else Path()


def current_python() -> str:
    if active := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return f"{active}/bin/python"
    is_a_tools_own = any(
        Path(sys.prefix, n).exists() for n in ("pipx_metadata.json", "uv-receipt.toml")
    )
    return (is_a_tools_own and shutil.which("python3")) or sys.executable


def instance_type_like_this_machine() -> str:
    """The smallest that takes nothing away from the script."""
    gpus, memory = len(list(Path("/dev").glob("nvidia[0-9]*"))), psutil.virtual_memory().total
    family = "ml.g5." if gpus else "ml.m5."
    types = [each for each in catalogue().values() if each.name.startswith(family)]
    types.sort(key=lambda each: (each.gpus, each.memory_bytes))
    cpus = os.cpu_count() or 1
    enough = (t for t in types if t.gpus >= gpus and t.memory_bytes >= memory and t.vcpus >= cpus)
    return next(enough, types[-1]).name


def _channel(name: str, uri: str) -> dict[str, object]:
    source = {"S3DataType": "S3Prefix", "S3Uri": uri, "S3DataDistributionType": "FullyReplicated"}
    return {"ChannelName": name, "DataSource": {"S3DataSource": source}}


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))
