"""Finds a channel's files, and reads them as its content type says."""

import os
from importlib import import_module

from .formats import delimited, libsvm, parquet, recordio
from .reporting import UserError, notice, quoted
from .rows import Rows, numpy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

CSV = "csv"
LIBSVM = "libsvm"
PARQUET = "parquet"
RECORDIO = "recordio-protobuf"
_READERS = {
    CSV: delimited.read,
    LIBSVM: libsvm.read,
    PARQUET: parquet.read,
    RECORDIO: recordio.read,
}
_CONTENT_TYPES = {
    **{name: name for name in _READERS},
    "text/csv": CSV,
    "text/libsvm": LIBSVM,
    "text/x-libsvm": LIBSVM,
    "application/x-parquet": PARQUET,
    "application/x-recordio-protobuf": RECORDIO,
}


def format_of(content_type: "str | None") -> str:
    """Returns the data format for a content type. The default is libsvm, as on AWS."""
    name, *options = (content_type or LIBSVM).lower().replace(" ", "").split(";")
    if name not in _CONTENT_TYPES:
        raise UserError(
            f"Unsupported content type {quoted(name)} for built-in XGBoost",
            "Use text/csv, text/libsvm, application/x-parquet or application/x-recordio-protobuf",
        )
    if any(each.startswith("label_size=") and each != "label_size=1" for each in options):
        problem = f"Unsupported content type {quoted(str(content_type))} for built-in XGBoost"
        raise UserError(problem, "It takes one label, so leave label_size out")
    return _CONTENT_TYPES[name]


def data_files(folder: str) -> "dict[str, str]":
    """Maps each data file's relative name to its path, skipping names that start with . or _."""
    if os.path.isfile(folder):
        return {os.path.basename(folder): folder}
    files: dict[str, str] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        paths = [os.path.join(parent, name) for name in names if not name.startswith((".", "_"))]
        files.update((os.path.relpath(path, folder), path) for path in paths)
    return files


def read_files(channel: str, files: "dict[str, str]", kind: str, weighted: bool) -> "list[Rows]":
    """Reads a channel's files in name order, and prints a notice for each that has no rows."""
    parts = []
    for name, path in sorted(files.items()):
        source = f'Channel "{channel}", file {name}'
        rows = _READERS[kind](path, source, weighted) if os.path.getsize(path) else None
        if rows is None:
            notice(f"{source} has no rows.")
        else:
            parts.append(rows)
    return parts


def to_matrix(parts: "Sequence[Rows]", width: int = 0) -> "Any":
    """Joins the parts into one DMatrix. Sparse rows are padded to `width` columns."""
    if any(part.sparse for part in parts):
        sparse = import_module("scipy.sparse")
        width = max(width, *(part.features.shape[1] for part in parts))
        blocks = [_as_sparse(part, width) for part in parts]
        features = sparse.vstack(blocks, "csr") if parts[1:] else blocks[0]
    else:
        features = numpy.concatenate([part.features for part in parts])
    labels = numpy.concatenate([part.labels for part in parts])
    matrix = import_module("xgboost").DMatrix(features, label=labels)
    if any(part.weights is not None for part in parts):
        weights = [numpy.ones(len(p.labels)) if p.weights is None else p.weights for p in parts]
        matrix.set_weight(numpy.concatenate(weights))
    if all(part.queries is not None for part in parts):
        queries = numpy.concatenate([part.queries for part in parts])
        starts = numpy.flatnonzero(queries[1:] != queries[:-1]) + 1
        matrix.set_group(numpy.diff([0, *starts, len(queries)]).tolist())
    return matrix


def _as_sparse(part: Rows, width: int) -> "Any":
    make = import_module("scipy.sparse").csr_matrix
    features = part.features
    shape = features.shape[0], width
    if part.sparse:
        return make((features.data, features.indices, features.indptr), shape)
    present = ~numpy.isnan(features)  # a zero is a value, and must stay one
    return make((features[present], present.nonzero()), shape)
