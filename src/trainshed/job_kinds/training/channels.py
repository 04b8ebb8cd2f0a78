"""Reads the channels of a training job."""

from typing import Any

from trainshed.core.errors import BadRequest
from trainshed.core.spec import (
    Channel,
    FileSystemSource,
    Host,
    InputMode,
    S3DataType,
    S3Source,
)
from trainshed.job_kinds.requests import read_location


def read_channel(
    given: dict[str, Any], default_mode: str, hosts: list[Host], notices: list[str]
) -> Channel:
    """Reads one entry of InputDataConfig, and adds to `notices` what has no effect."""
    name, sources = given["ChannelName"], given["DataSource"]
    field = f'InputDataConfig, channel "{name}"'
    mode = InputMode(given.get("InputMode", default_mode))
    source: S3Source | FileSystemSource
    if name in (".", ".."):
        raise BadRequest(f"{field}: ChannelName must be usable as a folder's name.")
    if ("S3DataSource" in sources) == ("FileSystemDataSource" in sources):
        raise BadRequest(f"{field}: DataSource takes one of S3DataSource and FileSystemDataSource.")
    if "S3DataSource" in sources:
        source = _s3_source(sources["S3DataSource"], mode, hosts, field)
    elif mode is InputMode.FILE:
        system = sources["FileSystemDataSource"]
        writable = system["FileSystemAccessMode"] == "rw"
        source = FileSystemSource(system["FileSystemId"], system["DirectoryPath"], writable)
    else:
        raise BadRequest(f"{field}: a FileSystemDataSource needs InputMode File, not {mode}.")
    channel = Channel(
        name,
        source,
        mode,
        content_type=given.get("ContentType"),
        gzip=given.get("CompressionType") == "Gzip",
        record_io=given.get("RecordWrapperType") == "RecordIO",
        shuffle_seed=given.get("ShuffleConfig", {}).get("Seed"),
    )
    if (channel.gzip or channel.record_io) and mode is not InputMode.PIPE:
        notices.append(f'Channel "{name}": Gzip and RecordIO apply only in Pipe mode.')
    return channel


def _s3_source(given: dict[str, Any], mode: InputMode, hosts: list[Host], field: str) -> S3Source:
    if given["S3DataType"] not in list(S3DataType):
        raise BadRequest(f"{field}: S3DataType {given['S3DataType']} is not supported.")
    source = S3Source(
        read_location(given["S3Uri"], f"{field}: S3Uri"),
        S3DataType(given["S3DataType"]),
        sharded=given.get("S3DataDistributionType") == "ShardedByS3Key",
        attributes=given.get("AttributeNames", []),
        groups=given.get("InstanceGroupNames", []),
    )
    if mode is InputMode.FAST_FILE and source.s3_data_type is not S3DataType.PREFIX:
        raise BadRequest(f"{field}: FastFile mode needs S3DataType S3Prefix.")
    if source.s3_data_type is S3DataType.AUGMENTED_MANIFEST:
        if mode is not InputMode.PIPE:
            raise BadRequest(f"{field}: an AugmentedManifestFile needs InputMode Pipe.")
        if not source.attributes:
            raise BadRequest(f"{field}: an AugmentedManifestFile needs AttributeNames.")
    if unknown := set(source.groups) - {host.group for host in hosts}:
        raise BadRequest(
            f"{field}: InstanceGroupNames has {min(unknown)}, and no group is so named."
        )
    return source
