"""The files in /opt/ml/input/config."""

from trainshed.core.spec import Channel, Host, JobKind, JobSpec, S3Source


def config_files(spec: JobSpec, host: Host, interface: str) -> dict[str, object]:
    if spec.kind is JobKind.PROCESSING:
        place = {"current_host": host.name, "hosts": [member.name for member in spec.hosts]}
        files = spec.extra_config | {"resourceconfig.json": place}
        return {f"../../config/{name}": content for name, content in files.items()}
    groups = {member.group: member.instance_type for member in spec.hosts}
    return {
        "hyperparameters.json": spec.hyperparameters,
        "inputdataconfig.json": {c.name: _channel(c) for c in spec.channels if c.reaches(host)},
        "resourceconfig.json": {
            "current_host": host.name,
            "current_instance_type": host.instance_type,
            "current_group_name": host.group,
            "hosts": sorted(member.name for member in spec.hosts),
            "instance_groups": [
                {
                    "instance_group_name": group,
                    "instance_type": instance_type,
                    "hosts": sorted(member.name for member in spec.hosts if member.group == group),
                }
                for group, instance_type in groups.items()
            ],
            "network_interface_name": interface,
        },
    }


def _channel(channel: Channel) -> dict[str, str]:
    sharded = isinstance(channel.source, S3Source) and channel.source.sharded
    return {
        **({"ContentType": channel.content_type} if channel.content_type else {}),
        "TrainingInputMode": channel.mode,
        "S3DistributionType": "ShardedByS3Key" if sharded else "FullyReplicated",
        "RecordWrapperType": "RecordIO" if channel.record_io else "None",
    }
