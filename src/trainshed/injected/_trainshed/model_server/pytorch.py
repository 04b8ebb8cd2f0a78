"""The defaults of AWS's PyTorch container."""

import os
from importlib import import_module

from . import arrays
from .handlers import Defaults
from .messages import CSV, NPY, media_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class PyTorch(Defaults):
    """Supplies the default handlers for a TorchScript model."""

    passes_context = True
    unsupported_status = (500, 500)

    def __init__(self) -> None:
        self._torch = import_module("torch")
        self.gpu_id = 0 if self._torch.cuda.is_available() else None
        self._device = "cpu" if self.gpu_id is None else "cuda"

    def model_fn(self, model_dir: str) -> "Any":
        names = sorted(name for name in os.listdir(model_dir) if name.endswith((".pt", ".pth")))
        if "model.pt" not in names and len(names) != 1:
            raise ValueError(f"it needs model.pt, or one .pt or .pth file, and found {names}.")
        name = "model.pt" if "model.pt" in names else names[0]
        try:
            return self._torch.jit.load(os.path.join(model_dir, name), map_location=self._device)
        except RuntimeError as error:
            raise ValueError(f"{name} didn't load as TorchScript (torch.jit.save).") from error

    def input_fn(self, data: "Any", content_type: str) -> "Any":
        kind = media_type(content_type)
        # A batch of one row must still be answered with one line.
        in_batch = kind == CSV and os.environ.get("SAGEMAKER_BATCH") == "true"
        array = arrays.csv_table(data) if in_batch else arrays.decode(data, content_type)
        tensor = self._torch.from_numpy(array if kind == NPY else array.astype("float32"))
        return tensor.to(self._device)

    def predict_fn(self, data: "Any", model: "Any") -> "Any":
        model = model.to(self._device)
        model.eval()
        with self._torch.no_grad():
            return model(data.to(self._device))

    def output_fn(self, prediction: "Any", accept: str) -> "Any":
        if isinstance(prediction, self._torch.Tensor):
            prediction = prediction.tolist()
        return super().output_fn(prediction, accept)
