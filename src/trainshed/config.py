"""`$TRAINSHED_HOME/config.toml`."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from trainshed.model.errors import UserError
from trainshed.model.units import parse_size

Positive = Annotated[int, Meta(ge=1)]


class Size(int):
    """Bytes, written as text with a unit."""


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class RuntimeMapping(Section, frozen=True):
    python: str


class InstanceOverride(Section, frozen=True):
    memory: Size | None = None
    vcpus: Positive | None = None
    gpus: Annotated[int, Meta(ge=0)] | None = None


class FileSystem(Section, frozen=True):
    path: str


class Limits(Section, frozen=True):
    max_running_jobs: Positive = max(4, os.cpu_count() or 1)
    max_hosts: Annotated[int, Meta(ge=1, le=500)] = 32
    stop_grace_seconds: Annotated[float, Meta(ge=0)] = 120
    stall_seconds: Annotated[float, Meta(gt=0)] = 60
    max_processes: Positive = 4096
    keep_free_memory: Size = Size(parse_size("512MiB"))
    keep_free_disk: Size = Size(parse_size("512MiB"))


class Sandbox(Section, frozen=True):
    mode: Literal["auto", "no-overlays", "off"] = "auto"
    outbound: Literal["auto", "proxy"] = "auto"


class Config(Section, frozen=True):
    runtimes: dict[str, RuntimeMapping] = {}
    instance_types: dict[str, InstanceOverride] = {}
    file_systems: dict[str, FileSystem] = {}
    limits: Limits = field(default_factory=Limits)
    sandbox: Sandbox = field(default_factory=Sandbox)

    @property
    def interpreters(self) -> dict[str, str]:
        return {pattern: mapping.python for pattern, mapping in self.runtimes.items()}


def load_config(path: Path) -> Config:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return msgspec.convert(table, Config, dec_hook=_decode_size)
    except FileNotFoundError:
        return Config()
    except (OSError, ValueError, msgspec.ValidationError) as error:
        cause = str(error).replace("Object contains unknown field", "unknown key")
        raise UserError(f"{path}: {cause.replace('`$.', '`')}") from error


def _decode_size(_: type, value: Any) -> Size:
    return Size(parse_size(str(value)))
