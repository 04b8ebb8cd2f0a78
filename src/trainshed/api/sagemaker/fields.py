"""How each CreateTrainingJob field is treated. The table in docs/ is made from this."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from trainshed.api.sagemaker.debugger_rules import NOT_EVALUATED
from trainshed.jobs.errors import BadRequest


class Treatment(StrEnum):
    HONOURED = "honoured"
    ECHOED = "echoed"
    REFUSED = "refused"


class Field(NamedTuple):
    treatment: Treatment
    note: str = ""  # for an echoed field, what the job's log says; for a refused one, the error


def _honoured(note: str = "") -> Field:
    return Field(Treatment.HONOURED, note)


def _echoed(note: str) -> Field:
    return Field(Treatment.ECHOED, note)


def _refused(note: str) -> Field:
    return Field(Treatment.REFUSED, note)


_METERED = _echoed("trainshed meters CPU, memory, disk and GPU itself")
_NO_STATE = _echoed("the job runs on your own machines")
_NO_HUB = _refused("there is no model hub here; upload the files to S3")
_S3 = "InputDataConfig.DataSource.S3DataSource"

# An entry covers all that lies under it.
FIELDS: dict[str, Field] = {
    "TrainingJobName": _honoured("unique across regions"),
    "RoleArn": _honoured("any role exists; its policies, if it has any, govern S3 and KMS"),
    "Tags": _honoured(),
    "HyperParameters": _honoured("model parallelism is refused"),
    "Environment": _honoured(),
    "AlgorithmSpecification.TrainingImage": _honoured("rebuilt, mapped or pulled"),
    "AlgorithmSpecification.TrainingInputMode": _honoured(),
    "AlgorithmSpecification.MetricDefinitions": _honoured(),
    "AlgorithmSpecification.EnableSageMakerMetricsTimeSeries": _honoured("series are always kept"),
    "AlgorithmSpecification.ContainerEntrypoint": _honoured(),
    "AlgorithmSpecification.ContainerArguments": _honoured(),
    "AlgorithmSpecification.TrainingImageConfig": _echoed(
        "images are pulled with your Docker credentials"
    ),
    "AlgorithmSpecification.AlgorithmName": _refused(
        "there is no AWS Marketplace here; name a TrainingImage instead"
    ),
    "InputDataConfig.ChannelName": _honoured(),
    "InputDataConfig.InputMode": _honoured(),
    "InputDataConfig.ContentType": _honoured(),
    "InputDataConfig.CompressionType": _honoured("in Pipe mode, as on AWS"),
    "InputDataConfig.RecordWrapperType": _honoured("in Pipe mode"),
    "InputDataConfig.ShuffleConfig": _honoured("the order differs from AWS's"),
    f"{_S3}.S3Uri": _honoured(),
    f"{_S3}.S3DataType": _honoured("Converse is refused"),
    f"{_S3}.S3DataDistributionType": _honoured(),
    f"{_S3}.AttributeNames": _honoured(),
    f"{_S3}.InstanceGroupNames": _honoured(),
    f"{_S3}.ModelAccessConfig": _NO_HUB,
    f"{_S3}.HubAccessConfig": _NO_HUB,
    "InputDataConfig.DataSource.FileSystemDataSource": _honoured("mapped in config.toml"),
    "InputDataConfig.DataSource.DatasetSource": _NO_HUB,
    "OutputDataConfig.S3OutputPath": _honoured(),
    "OutputDataConfig.CompressionType": _honoured(),
    "OutputDataConfig.KmsKeyId": _honoured("for checkpoints too"),
    "ResourceConfig.InstanceType": _honoured("as a ceiling"),
    "ResourceConfig.InstanceCount": _honoured(),
    "ResourceConfig.InstanceGroups": _honoured(),
    "ResourceConfig.VolumeSizeInGB": _honoured(),
    "ResourceConfig.KeepAlivePeriodInSeconds": _honoured(),
    "ResourceConfig.VolumeKmsKeyId": _refused("a running job's disk isn't encrypted; remove it"),
    "ResourceConfig.TrainingPlanArn": _NO_STATE,
    "ResourceConfig.InstancePlacementConfig": _NO_STATE,
    "ResourceConfig.InstancePreferences": _refused("name one InstanceType"),
    "ResourceConfig.SelectedInstanceType": _refused("name one InstanceType"),
    "ResourceConfig.SelectedInstanceCount": _refused("name an InstanceCount"),
    "StoppingCondition": _honoured(),
    "RetryStrategy": _honoured(),
    "CheckpointConfig": _honoured(),
    "TensorBoardOutputConfig": _honoured(),
    "EnableManagedSpotTraining": _honoured("interrupted only by `trainshed interrupt`"),
    "EnableNetworkIsolation": _honoured("needs the sandbox"),
    "EnableInterContainerTrafficEncryption": _honoured("by WireGuard between nodes"),
    "VpcConfig": _honoured("subnets as config.toml describes them; no security group rules"),
    "DebugHookConfig": _METERED,
    "DebugRuleConfigurations": _echoed(NOT_EVALUATED),
    "ProfilerConfig": _METERED,
    "ProfilerRuleConfigurations": _echoed(NOT_EVALUATED),
    "DetailedObservabilityConfig": _METERED,
    "ExperimentConfig": _honoured(),
    "MlflowConfig": _echoed("there is no managed MLflow"),
    "RemoteDebugConfig": _echoed("there is no SSM agent"),
    "InfraCheckConfig": _NO_STATE,
    "SessionChainingConfig": _echoed("roles have no session tags here"),
    "ServerlessJobConfig": _refused("bring your own script and image"),
    "ModelPackageConfig": _refused("register the model once the job has ended"),
}
_UNKNOWN = _refused("it is newer than this version of trainshed")


def table_of(honoured: str, echoed: dict[str, str], refused: dict[str, str]) -> dict[str, Field]:
    """Each key is several paths, with spaces between them."""
    groups = {honoured: _honoured()} | {paths: _echoed(note) for paths, note in echoed.items()}
    groups |= {paths: _refused(note) for paths, note in refused.items()}
    return {path: field for paths, field in groups.items() for path in paths.split()}


def review(request: dict[str, Any], table: dict[str, Field] = FIELDS) -> list[str]:
    """Refuses what can't be done, and returns a notice for what is accepted to no effect."""
    echoed: dict[str, list[str]] = {}
    parents = {path.rsplit(".", depth)[0] for path in table for depth in range(1, 5)} - table.keys()
    for path in dict.fromkeys(_given(request, "", parents)):
        treatment, note = table.get(path, _UNKNOWN)
        if treatment is Treatment.REFUSED:
            raise BadRequest(f"{path} is not supported: {note}.")
        if treatment is Treatment.ECHOED:
            echoed.setdefault(note, []).append(path)
    return [f"No effect here: {', '.join(paths)} ({note})." for note, paths in echoed.items()]


def _given(value: Any, path: str, parents: set[str]) -> Iterator[str]:
    if path and path not in parents:
        if _asks_for_something(value):
            yield path
    elif isinstance(value, list):
        for item in value:
            yield from _given(item, path, parents)
    else:
        for name, member in value.items():
            yield from _given(member, f"{path}.{name}".removeprefix("."), parents)


def _asks_for_something(value: Any) -> bool:
    if isinstance(value, dict):
        return not value.get("DisableProfiler") and any(map(_asks_for_something, value.values()))
    return bool(value)
