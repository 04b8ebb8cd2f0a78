"""All that is known about a job before it runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from trainshed.model.instances import InstanceType
from trainshed.model.runtime import Contents
from trainshed.model.spec import JobSpec
from trainshed.preflight.files import FileTree


@dataclass(frozen=True, kw_only=True)
class PreflightInput:
    spec: JobSpec
    instances: Mapping[str, InstanceType]  # by host
    channels: Mapping[str, FileTree | None]  # None: it couldn't be listed
    code: FileTree | None  # the source archive or folder, unpacked
    installed: Contents | None  # None: we don't know the image
    cut_off_by: str | None  # the setting that leaves the job no internet
    on_aws: bool  # the job is meant for AWS, and not for this machine

    @property
    def instance(self) -> InstanceType:
        return next(iter(self.instances.values()))

    @property
    def has_gpu(self) -> bool | None:
        """Never True: here, a type's GPUs may be missing."""
        return None if any(instance.gpus for instance in self.instances.values()) else False
