"""The toolkit's view of the job, from the same files that the launcher reads."""

import os
from collections.abc import Mapping

from ...launcher.training_env import TrainingEnvironment, read_config, read_decoded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

__all__ = [
    "Environment",
    "TrainingEnv",
    "base_dir",
    "channel_path",
    "code_dir",
    "input_config_dir",
    "input_dir",
    "model_dir",
    "num_cpus",
    "num_gpus",
    "output_data_dir",
    "output_dir",
    "output_intermediate_dir",
    "read_hyperparameters",
    "read_input_data_config",
    "read_resource_config",
]

model_dir = os.environ.get("SM_MODEL_DIR", "/opt/ml/model")
base_dir = os.path.dirname(os.environ.get("SM_INPUT_DIR", model_dir))
code_dir = f"{base_dir}/code"
input_dir = f"{base_dir}/input"
output_dir = f"{base_dir}/output"
input_config_dir = f"{input_dir}/config"
output_data_dir = f"{output_dir}/data"
output_intermediate_dir = f"{output_dir}/intermediate"


class Environment(Mapping):  # type: ignore[type-arg]
    """Offers each key of SM_TRAINING_ENV as an attribute and as an item."""

    def __init__(self) -> None:
        self._training_env = TrainingEnvironment(base_dir, num_cpus(), num_gpus(), dict(os.environ))
        vars(self).update(self._training_env.training)
        self.hosts: list[str] = self._training_env.training["hosts"]

    def __getitem__(self, name: str) -> "Any":
        return self._training_env.training[name]

    def __iter__(self) -> "Iterator[str]":
        return iter(self._training_env.training)

    def __len__(self) -> int:
        return len(self._training_env.training)

    def __repr__(self) -> str:
        return repr(dict(self))

    def to_cmd_args(self) -> "list[str]":
        return self._training_env.arguments()

    def to_env_vars(self) -> "dict[str, str]":
        return {k: v for k, v in self._training_env.variables().items() if k.startswith("SM_")}


TrainingEnv = Environment


def num_cpus() -> int:
    return int(os.environ.get("SM_NUM_CPUS") or os.cpu_count() or 1)


def num_gpus() -> int:
    """Returns SM_NUM_GPUS, or else counts the GPUs in /dev.

    Endpoints have no SM_NUM_GPUS, but a sandbox holds only the job's own devices.
    """
    devices = [name for name in os.listdir("/dev") if name[:6] == "nvidia" and name[6:].isdigit()]
    return int(os.environ.get("SM_NUM_GPUS", len(devices)))


def channel_path(channel: str) -> str:
    return f"{input_dir}/data/{channel}"


def read_hyperparameters() -> "Any":
    return read_decoded(input_config_dir)


def read_resource_config() -> "Any":
    return read_config(input_config_dir, "resourceconfig.json")


def read_input_data_config() -> "Any":
    return read_config(input_config_dir, "inputdataconfig.json")
