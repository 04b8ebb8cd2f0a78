"""Stand-ins for the modules of AWS's containers that inference scripts import."""

import os
import sys
from importlib.machinery import ModuleSpec

from . import arrays, messages, xgboost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class BaseInferenceToolkitError(Exception):
    def __init__(
        self, status_code: int, message: str = "Invalid Request", phrase: str = ""
    ) -> None:
        super().__init__(message)
        self.status_code, self.message, self.phrase = status_code, message, phrase


def _pick(module: "ModuleType", names: str) -> "dict[str, Any]":
    return {name: getattr(module, name) for name in names.split()}


def _modules() -> "dict[str, dict[str, Any]]":
    content_types = {
        **_pick(messages, "JSON CSV NPY NPZ"),
        "OCTET_STREAM": "application/octet-stream",
        "ANY": "*/*",
        "UTF8_TYPES": [messages.JSON, messages.CSV],
    }
    codecs = {
        **_pick(arrays, "decode json_to_numpy csv_to_numpy npy_to_numpy"),
        **_pick(arrays, "encode array_to_csv array_to_npy"),
        "array_to_json": messages.to_json,
    }
    errors = {
        "UnsupportedFormatError": messages.UnsupportedFormatError,
        "BaseInferenceToolkitError": BaseInferenceToolkitError,
        "GenericInferenceToolkitError": BaseInferenceToolkitError,
    }
    framework = "sagemaker_containers.beta.framework"
    return {
        f"{framework}.content_types": content_types,
        f"{framework}.encoders": codecs,
        f"{framework}.env": {"model_dir": os.environ.get("SM_MODEL_DIR")},
        f"{framework}.errors": errors,
        f"{framework}.worker": {"Response": messages.Response},
        # AWS's examples import these and never use them.
        **{f"{framework}.{name}": {} for name in ("modules", "server", "transformer")},
        "sagemaker_inference.content_types": content_types,
        "sagemaker_inference.decoder": codecs,
        "sagemaker_inference.encoder": {**codecs, "SUPPORTED_CONTENT_TYPES": set(arrays.WRITTEN)},
        "sagemaker_inference.errors": errors,
        "sagemaker_inference.utils": {
            "parse_accept": lambda text: text.replace(" ", "").split(",")
        },
        "sagemaker_xgboost_container.encoder": _pick(
            xgboost, "decode csv_to_dmatrix libsvm_to_dmatrix"
        ),
        "sagemaker_huggingface_inference_toolkit.content_types": content_types,
    }


class _StandIns:
    def __init__(self) -> None:
        self._modules = _modules()

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        package = any(each.startswith(f"{name}.") for each in self._modules)
        if package or name in self._modules:
            return ModuleSpec(name, self, is_package=package)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        vars(module).update(self._modules.get(module.__name__, {}))


def install() -> None:
    """Asked after all of sys.path, so that whatever the model installs wins."""
    sys.meta_path.append(_StandIns())
