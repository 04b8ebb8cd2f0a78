"""RecordIO-protobuf, as the SDK's write_numpy_to_dense_tensor and its sparse twin write it.

The wire format is read directly, since the images' protobuf releases share no generated code.
"""

import struct

from ..reporting import UserError
from ..rows import Rows, numpy, sparse_matrix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_MAGIC = 0xCED7230A
# The field numbers of the Record message.
_FEATURES = 1
_LABEL = 2
# The field numbers of the Value message, with NumPy's type for each kind of float.
_FLOATS = {2: "<f4", 3: "<f8"}
_INTEGERS = 7
# The field numbers of a tensor.
_VALUES = 1
_KEYS = 2
_SHAPE = 3


def read(path: str, source: str, weighted: bool) -> "Rows | None":
    with open(path, "rb") as file:
        return parse(file.read(), source)


def parse(data: bytes, source: str) -> "Rows | None":
    """Parses records into rows, or returns None if there are none. A missing label becomes NaN."""
    tensors = []
    labels = []
    try:
        for record in _records(data):
            label = _tensor(record, _LABEL)
            tensor = _tensor(record, _FEATURES)
            if tensor is None:
                raise ValueError('it has no features named "values"')
            tensors.append(tensor)
            labels.append(label[0][0] if label and len(label[0]) else numpy.nan)
    except (ValueError, IndexError, struct.error) as error:
        raise UserError(
            f"{source}, row {len(tensors) + 1}: it can't be read as RecordIO-protobuf ({error})",
            "Correct the content type, or write it with write_numpy_to_dense_tensor",
        ) from None
    if not tensors:
        return None
    values, keys, widths = zip(*tensors)
    sparse = any(keys) or not all(map(len, values))
    for row, each in enumerate(values):
        if len(each) != len(keys[row] if sparse else values[0]):
            problem = f"{source}, row {row + 1}: its {len(each)} values don't match the others"
            raise UserError(problem, "Give every record the same features")
    if not sparse:
        return Rows(source, numpy.array(values, "float32"), labels)
    starts = numpy.cumsum([0, *map(len, values)])
    columns = [key for row in keys for key in row]
    return Rows(
        source, sparse_matrix(numpy.concatenate(values), columns, starts, max(widths)), labels
    )


def _records(data: bytes) -> "Iterator[bytes]":
    at = 0
    while at < len(data):
        magic, length = struct.unpack_from("<II", data, at)
        if magic != _MAGIC or at + 8 + length > len(data):
            raise ValueError("it is cut short" if magic == _MAGIC else "no record starts here")
        yield data[at + 8 : at + 8 + length]
        at += 8 + length + -length % 4


def _tensor(record: bytes, field: int) -> "tuple[Any, list[int], int] | None":
    """Returns a record's tensor as its values, its keys if it is sparse, and its stated width."""
    entries = (dict(_fields(entry)) for number, entry in _fields(record) if number == field)
    value = next((entry.get(2, b"") for entry in entries if entry.get(1) == b"values"), b"")
    for kind, tensor in _fields(value):
        parts = dict(_fields(tensor))
        if kind in _FLOATS:
            values = numpy.frombuffer(parts.get(_VALUES, b""), _FLOATS[kind])
        elif kind == _INTEGERS:
            values = numpy.array(_varints(parts.get(_VALUES, b"")), "uint64").astype("int32")
        else:
            raise ValueError("it holds bytes, not numbers")
        return values, _varints(parts.get(_KEYS, b"")), max([1, *_varints(parts.get(_SHAPE, b""))])
    return None


def _fields(message: bytes) -> "Iterator[tuple[int, bytes]]":
    """Yields each protobuf field's number and bytes. In this schema all are length-delimited."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 != 2:
            raise ValueError("it isn't SageMaker's Record")
        length, at = _varint(message, at)
        yield tag >> 3, message[at : at + length]
        at += length


def _varints(data: bytes) -> "list[int]":
    numbers = []
    at = 0
    while at < len(data):
        number, at = _varint(data, at)
        numbers.append(number)
    return numbers


def _varint(data: bytes, at: int) -> "tuple[int, int]":
    """Decodes the varint at an offset, and returns it with the next offset."""
    number = 0
    for shift in range(0, 70, 7):
        number |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return number % 2**64, at
    raise ValueError("a number is too long")
