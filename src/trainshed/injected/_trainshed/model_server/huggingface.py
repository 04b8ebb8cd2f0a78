"""The defaults of AWS's Hugging Face container: a transformers pipeline."""

import csv
import inspect
import io
import os
from importlib import import_module

from . import arrays
from .handlers import Defaults
from .messages import CSV, JSON, JSON_LINES, Response, choose, media_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How an architecture's name ends -> its task. The first match counts.
_TASKS = (
    ("TapasForQuestionAnswering", "table-question-answering"),
    ("ForQuestionAnswering", "question-answering"),
    ("ForSequenceClassification", "text-classification"),
    ("ForTokenClassification", "token-classification"),
    ("ForImageClassification", "image-classification"),
    ("ForMaskedLM", "fill-mask"),
    (("ForCausalLM", "GPT2LMHeadModel"), "text-generation"),
    (("ForConditionalGeneration", "MTModel", "EncoderDecoderModel"), "text2text-generation"),
)


class _Batch(list):  # type: ignore[type-arg]
    """Several requests, or their answers: one for each line of the payload."""


class HuggingFace(Defaults):
    """Supplies the default handlers, which run a transformers pipeline."""

    passes_context = True
    pair_names_the_type = False  # AWS sends the pair as a JSON list, and clients count on it
    error_status = 400
    unsupported_status = (400, 400)

    def __init__(self) -> None:
        if os.environ.get("HF_API_TOKEN"):
            os.environ.setdefault("HF_TOKEN", os.environ["HF_API_TOKEN"])
        self._transformers = import_module("transformers")
        if self._transformers.is_torch_available():
            gpu = import_module("torch").cuda.is_available()
        else:
            gpu = import_module("tensorflow").config.list_physical_devices("GPU")
        self.gpu_id = 0 if gpu else None

    def model_source(self, model_dir: str, as_folder: bool) -> str:
        """Returns HF_MODEL_ID if it is set, or its downloaded folder if `as_folder`.

        Otherwise it returns the model's own folder.
        """
        name = os.environ.get("HF_MODEL_ID")
        if not (name and as_folder) or os.path.isdir(name):
            return name or model_dir
        download = import_module("huggingface_hub").snapshot_download
        unused = ["*.msgpack", "*.ot", "*.onnx", "*.tflite", "coreml/*", "openvino/*"]
        unused += ["*.h5"] if self._transformers.is_torch_available() else []
        can_skip = "ignore_patterns" in inspect.signature(download).parameters
        options = {"ignore_patterns": unused} if can_skip else {}
        return str(download(name, revision=os.environ.get("HF_MODEL_REVISION"), **options))

    def model_fn(self, source: str) -> "Any":
        options: dict[str, Any] = {}
        if os.environ.get("HF_MODEL_REVISION"):
            options["revision"] = os.environ["HF_MODEL_REVISION"]
        if os.environ.get("HF_TRUST_REMOTE_CODE", "").lower() in ("1", "true", "yes"):
            options["trust_remote_code"] = True
        task = os.environ.get("HF_TASK") or self._task_of(source, options)
        device = -1 if self.gpu_id is None else self.gpu_id
        return self._transformers.pipeline(task, model=source, device=device, **options)

    def input_fn(self, data: "Any", content_type: str) -> "Any":
        kind = media_type(content_type)
        if kind in (JSON, *JSON_LINES):
            records = arrays.json_records(data)
            return records[0] if kind == JSON and len(records) == 1 else _Batch(records)
        if kind == CSV:
            return {"inputs": _read_csv(data)}
        if kind.startswith("image/"):
            return {"inputs": import_module("PIL.Image").open(io.BytesIO(data)).convert("RGB")}
        if kind.startswith("audio/"):
            return {"inputs": data}
        return arrays.decode(data, content_type)

    def predict_fn(self, data: "Any", model: "Any") -> "Any":
        if isinstance(data, _Batch):
            return _Batch(self.predict_fn(record, model) for record in data)
        if not isinstance(data, dict):
            raise ValueError('The payload must be an object, such as {"inputs": "some text"}.')
        parameters = data.pop("parameters", None) or {}
        return model(data.get("inputs", data), **parameters)

    def output_fn(self, prediction: "Any", accept: str) -> "Any":
        kind = choose(accept, arrays.WRITTEN)
        batch = isinstance(prediction, _Batch)
        if kind == CSV:
            return Response(_write_csv(prediction), kind)
        if kind in JSON_LINES or (kind == JSON and batch):
            return Response(
                arrays.encode(prediction if batch else [prediction], JSON_LINES[0]), kind
            )
        return super().output_fn(prediction, kind)

    def _task_of(self, source: str, options: "dict[str, Any]") -> str:
        """Infers the pipeline's task from the name of the model's architecture."""
        config = self._transformers.AutoConfig.from_pretrained(source, **options)
        architecture = (config.architectures or ["an unnamed architecture"])[0]
        for ending, task in _TASKS:
            if architecture.endswith(ending):
                return task
        raise ValueError(f"the task can't be told from {architecture}. Set HF_TASK.")


def _read_csv(text: str) -> "list[Any]":
    table = csv.DictReader(io.StringIO(text))
    columns = set(table.fieldnames or ())
    if not columns & {"inputs", "question", "context"}:
        raise ValueError("CSV needs a header, with the column inputs, or question and context.")
    return [row["inputs"] if "inputs" in columns else dict(row) for row in table]


def _write_csv(prediction: "Any") -> str:
    rows = [prediction] if isinstance(prediction, dict) else prediction
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]))
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()
