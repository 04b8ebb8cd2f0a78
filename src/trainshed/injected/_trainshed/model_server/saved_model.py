"""TensorFlow Serving's REST API for predictions, over SavedModels run by TensorFlow itself."""

import base64
import json
import os
import re
import traceback
from importlib import import_module

from ..folders import walk_folders
from .handlers import ModelLoadError
from .messages import ModelRequest, Response

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PATH = re.compile(r"/v1/models/([^/:]+)(?:/versions/([0-9]+))?:(\w+)")


class SavedModels:
    """Serves every NAME/VERSION/saved_model.pb.

    The default loads at once, the others on first use.
    """

    def __init__(self, model_dir: str) -> None:
        self._folders: dict[str, dict[int, str]] = {}
        self._loaded: dict[str, _SavedModel] = {}
        for folder, files in sorted(walk_folders(model_dir)):
            parent, version = os.path.split(folder)
            if "saved_model.pb" in files and version.isdigit():
                self._folders.setdefault(os.path.basename(parent), {})[int(version)] = folder
        if not self._folders:
            raise ModelLoadError(
                "No SavedModel in a numbered folder, such as 1/saved_model.pb. The model holds: "
                + (", ".join(sorted(os.listdir(model_dir))[:15]) or "nothing")
            )
        self.default = os.environ.get("SAGEMAKER_TFS_DEFAULT_MODEL_NAME", next(iter(self._folders)))
        self._model(self.default, None)

    def respond(self, request: ModelRequest) -> Response:
        return self.answer(request.path, request.raw_body)

    def answer(self, path: str, body: "str | bytes") -> Response:
        try:
            match = _PATH.fullmatch(path)
            if not match or match[3] != "predict":
                raise ValueError(f"Only the method predict is offered, not {path}")
            model = self._model(match[1], match[2])
            return Response(model.predict(json.loads(body, object_hook=_from_base64)))
        except Exception as error:
            return refusal(404 if isinstance(error, _NotFoundError) else 400, error)

    def _model(self, name: str, version: "str | None") -> "_SavedModel":
        versions = self._folders.get(name, {})
        folder = versions.get(int(version) if version else max(versions, default=0))
        if folder is None:
            raise _NotFoundError(f"Servable not found for request: {name}, {version or 'latest'}")
        if folder not in self._loaded:
            self._loaded[folder] = _SavedModel(folder)
        return self._loaded[folder]


def refusal(status: int, error: Exception) -> Response:
    """Logs the exception that is being handled, and answers as TensorFlow Serving does."""
    traceback.print_exc()
    return Response({"error": str(error)}, status=status)


class _NotFoundError(Exception):
    pass


class _SavedModel:
    """Runs one SavedModel's signatures."""

    def __init__(self, folder: str) -> None:
        # A session runs the models of every version of TensorFlow, as TensorFlow Serving does.
        tensorflow = import_module("tensorflow")
        v1 = getattr(tensorflow.compat, "v1", tensorflow)
        self._session = v1.Session(graph=v1.Graph())
        with self._session.graph.as_default():
            graph = v1.saved_model.loader.load(self._session, ["serve"], folder)
        self._signatures = graph.signature_def

    def predict(self, request: "Any") -> "dict[str, Any]":
        if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
            raise ValueError("The request needs either 'instances' or 'inputs'.")
        name = request.get("signature_name") or "serving_default"
        if name not in self._signatures:
            raise ValueError(f"The model has no signature {name}, only {sorted(self._signatures)}.")
        by_row = "instances" in request
        inputs = _columns(request["instances"]) if by_row else request["inputs"]
        outputs = self._run(self._signatures[name], inputs)
        if len(outputs) == 1:
            return {"predictions" if by_row else "outputs": outputs.popitem()[1]}
        if by_row:
            return {"predictions": [dict(zip(outputs, row)) for row in zip(*outputs.values())]}
        return {"outputs": outputs}

    def _run(self, signature: "Any", inputs: "Any") -> "dict[str, Any]":
        names = sorted(signature.inputs)
        if not isinstance(inputs, dict) and len(names) == 1:
            inputs = {names[0]: inputs}
        if not isinstance(inputs, dict) or sorted(inputs) != names:
            raise ValueError(f"The model's inputs are {names}; give a value for each, by name.")
        results = self._session.run(
            {name: tensor.name for name, tensor in signature.outputs.items()},
            {signature.inputs[name].name: value for name, value in inputs.items()},
        )
        return {name: _plain(value, name.endswith("_bytes")) for name, value in results.items()}


def _columns(instances: "Any") -> "Any":
    """Converts a list of instances to one list per named input. Unnamed ones stay as they are."""
    if not isinstance(instances, list) or not instances:
        raise ValueError("'instances' must be a list that isn't empty.")
    if not isinstance(instances[0], dict):
        return instances
    if not all(isinstance(each, dict) and each.keys() == instances[0].keys() for each in instances):
        raise ValueError("Every instance must name the same inputs.")
    return {name: [each[name] for each in instances] for name in instances[0]}


def _from_base64(value: "dict[str, Any]") -> "Any":
    return base64.b64decode(value["b64"]) if list(value) == ["b64"] else value


def _plain(value: "Any", binary: bool) -> "Any":
    """Converts an output tensor to JSON values, with bytes in base64 if `binary`."""
    if isinstance(value, bytes):
        return {"b64": base64.b64encode(value).decode()} if binary else value.decode()
    if value.dtype == object:
        return [_plain(each, binary) for each in value]
    return value.tolist()
