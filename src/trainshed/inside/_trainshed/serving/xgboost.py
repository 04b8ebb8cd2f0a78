"""AWS's XGBoost container: its defaults for a script, and what it does without one."""

import os
import pickle
from importlib import import_module

from . import arrays
from .handlers import Defaults, ModelLoadError
from .messages import (
    CSV,
    JSON,
    JSON_LINES,
    LIBSVM,
    Request,
    Response,
    UnsupportedFormatError,
    choose,
    failure,
    media_type,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class XGBoost(Defaults):
    def input_fn(self, data: "Any", content_type: str) -> "Any":
        return decode(data, content_type)

    def predict_fn(self, data: "Any", model: "Any") -> "Any":
        return model.predict(data, validate_features=False)


class BuiltIn:
    def __init__(self, model_dir: str) -> None:
        self._booster = _load_booster(_model_file(model_dir))
        # A model that stopped early predicts with its best round.
        best = self._booster.attr("best_iteration")
        if hasattr(self._booster, "best_ntree_limit"):
            self._trees = {"ntree_limit": self._booster.best_ntree_limit}
        else:
            self._trees = {"iteration_range": (0, int(best) + 1)} if best else {}

    def respond(self, request: Request) -> Response:
        status = 415
        try:
            body = request.body()
            if not body:
                return Response(status=204)
            rows = decode(body, request.content_type)
            status = 400
            if media_type(request.content_type) == CSV:
                self._check_width(rows.num_col())
            scores = self._booster.predict(rows, validate_features=False, **self._trees).tolist()
            status = 406
            kind = choose(request.accept(CSV), (CSV, JSON, *JSON_LINES))
        except Exception as error:
            return failure(status, error)
        if os.environ.get("SAGEMAKER_BATCH") == "true":
            return Response(arrays.encode(scores, JSON_LINES[0]), kind)
        if kind == CSV:
            return Response(arrays.array_to_csv(scores), kind)
        records = [{"score": score} for score in scores]
        return Response(
            arrays.encode({"predictions": records} if kind == JSON else records, kind), kind
        )

    def _check_width(self, columns: int) -> None:
        """XGBoost itself takes too few. One short is how a model trained on libsvm looks."""
        features = getattr(self._booster, "num_features", lambda: columns)()
        if features not in (columns, columns + 1):
            raise ValueError(f"The rows have {columns} features, and the model has {features}.")


def decode(data: "str | bytes", content_type: str) -> "Any":
    if media_type(content_type) == CSV:
        return csv_to_dmatrix(data)
    if media_type(content_type) in LIBSVM:
        return libsvm_to_dmatrix(data)
    raise UnsupportedFormatError(content_type)


def csv_to_dmatrix(data: "str | bytes", dtype: "Any" = None) -> "Any":
    first_row = arrays.as_text(data).partition("\n")[0].strip(" ")
    delimiter = next((mark for mark in ",;\t| " if mark in first_row), ",")
    return import_module("xgboost").DMatrix(arrays.csv_table(data, dtype or float, delimiter))


def libsvm_to_dmatrix(data: "str | bytes") -> "Any":
    """Indexes are taken as written, as when XGBoost reads a training file. Labels are ignored."""
    values, columns, row_starts = [], [], [0]
    for line in filter(str.strip, arrays.as_text(data).split("\n")):
        words = line.split()
        if ":" not in words[0]:
            float(words.pop(0))  # refuses what is no label, such as a row of CSV
        for column, _, value in (word.partition(":") for word in words):
            columns.append(int(column))
            values.append(float(value))
        row_starts.append(len(values))
    if min(columns, default=0) < 0:
        raise ValueError("A libsvm index can't be negative.")
    shape = (len(row_starts) - 1, max(columns, default=0) + 1)
    matrix = import_module("scipy.sparse").csr_matrix((values, columns, row_starts), shape)
    return import_module("xgboost").DMatrix(matrix)


def _model_file(model_dir: str) -> str:
    names = sorted(
        entry.name for entry in os.scandir(model_dir) if entry.is_file() and entry.name[0] != "."
    )
    if "xgboost-model" not in names and len(names) != 1:
        raise ModelLoadError(
            "No model_fn: the model comes with no inference script. The default one needs "
            f"xgboost-model, or only one file, and found {names}."
        )
    return os.path.join(model_dir, "xgboost-model" if "xgboost-model" in names else names[0])


def _load_booster(path: str) -> "Any":
    with open(path, "rb") as file:
        if file.peek(1)[:1] != pickle.PROTO:
            return import_module("xgboost").Booster(model_file=path)
        try:
            model = pickle.load(file)
        except (pickle.UnpicklingError, ValueError):  # the old native format may start alike
            return import_module("xgboost").Booster(model_file=path)
    return model.get_booster() if hasattr(model, "get_booster") else model
