"""NumPy arrays to and from JSON, JSON Lines, CSV and npy."""

import csv
import io
import json
import pickle
from importlib import import_module

from .messages import CSV, JSON, JSON_LINES, NPY, NPZ, UnsupportedFormatError, media_type, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WRITTEN = (JSON, CSV, NPY, *JSON_LINES)


def decode(data: "Any", content_type: str) -> "Any":
    kind = media_type(content_type)
    if kind == JSON:
        return json_to_numpy(data)
    if kind in JSON_LINES:
        return import_module("numpy").array(json_lines(data))
    if kind == CSV:
        return csv_to_numpy(data)
    if kind == NPY:
        return npy_to_numpy(data)
    if kind == NPZ:
        return import_module("scipy.sparse").load_npz(io.BytesIO(data))
    raise UnsupportedFormatError(content_type)


def encode(array: "Any", content_type: str) -> "str | bytes":
    kind = media_type(content_type)
    if kind == JSON:
        return to_json(array)
    if kind in JSON_LINES:
        return "".join(to_json(record) + "\n" for record in array)
    if kind == CSV:
        return array_to_csv(array)
    if kind == NPY:
        return array_to_npy(array)
    raise UnsupportedFormatError(content_type)


def as_text(data: "str | bytes") -> str:
    return data if isinstance(data, str) else data.decode()


def json_lines(data: "str | bytes") -> "list[Any]":
    return [json.loads(line) for line in as_text(data).split("\n") if line.strip()]


def json_records(data: "str | bytes") -> "list[Any]":
    """Parses either one JSON document or JSON Lines, and returns a list of documents."""
    try:
        return [json.loads(data)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        return json_lines(data)


def json_to_numpy(data: "str | bytes", dtype: "Any" = None) -> "Any":
    return import_module("numpy").array(json.loads(data), dtype)


def csv_rows(data: "str | bytes", delimiter: str = ",") -> "list[list[str]]":
    rows = [row for row in csv.reader(io.StringIO(as_text(data)), delimiter=delimiter) if row]
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ValueError(f"CSV row {number} has {len(row)} fields; row 1 has {len(rows[0])}.")
    return rows


def csv_table(data: "str | bytes", dtype: "Any" = None, delimiter: str = ",") -> "Any":
    """Parses CSV into a two-dimensional array, with NaN for empty fields.

    If any field is not a number and there is no `dtype`, the whole array is text.
    """
    numpy = import_module("numpy")
    rows = csv_rows(data, delimiter)
    try:
        return numpy.array([[field or "nan" for field in row] for row in rows], dtype or float)
    except ValueError:
        if dtype is not None:
            raise
        return numpy.array(rows)


def csv_to_numpy(data: "str | bytes", dtype: "Any" = None) -> "Any":
    """Parses CSV as AWS's toolkit does, so that a single row or column becomes a vector."""
    return csv_table(data, dtype).squeeze()


def array_to_csv(array: "Any") -> str:
    rows = import_module("numpy").atleast_1d(array)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(str, row.flat) for row in rows[:, None])
    return text.getvalue()


def array_to_npy(array: "Any") -> bytes:
    stream = io.BytesIO()
    import_module("numpy").save(stream, array)
    return stream.getvalue()


def npy_to_numpy(data: bytes) -> "Any":
    """Parses npy data. An array of objects is read without running its pickle's code."""
    numpy = import_module("numpy")
    layout = import_module("numpy.lib.format")
    stream = io.BytesIO(data)
    short = layout.read_magic(stream) == (1, 0)
    read_header = layout.read_array_header_1_0 if short else layout.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if not dtype.hasobject:
        return numpy.load(io.BytesIO(data), allow_pickle=False)
    # The SDK pickles a DataFrame that has text in it.
    items = _PlainUnpickler(stream).load().state[-1]
    try:
        json.dumps(items)
    except TypeError:
        raise ValueError(_NOT_PLAIN) from None
    array = numpy.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array.reshape(shape)


_NOT_PLAIN = "An npy array of objects may hold only strings, numbers, None, lists and dicts."


class _Inert:
    """Stands in for NumPy's classes while unpickling, and only keeps the state it is given."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


class _PlainUnpickler(pickle.Unpickler):
    """Unpickles plain values without calling anything that the request names, even in NumPy."""

    def find_class(self, module: str, name: str) -> "Any":
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        raise ValueError(f"{_NOT_PLAIN} This one has {module}.{name}.")
