"""The built-in algorithm's readers, for scripts."""

import os

from ...xgboost_algorithm import channels, checks
from ...xgboost_algorithm.channels import CSV, LIBSVM, PARQUET
from ...xgboost_algorithm.channels import RECORDIO as RECORDIO_PROTOBUF
from ...xgboost_algorithm.channels import format_of as get_content_type
from . import StandInFeatureError, lacking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ...xgboost_algorithm.rows import Rows

__all__ = [
    "CSV",
    "LIBSVM",
    "PARQUET",
    "RECORDIO_PROTOBUF",
    "get_content_type",
    "get_dmatrix",
    "get_size",
    "validate_data_file_path",
]


def get_dmatrix(
    data_path: "str | list[str]", content_type: str, csv_weights: int = 0, is_pipe: bool = False
) -> "Any":
    """Reads files into a DMatrix. Returns None if there are no rows, as on a host with no shard."""
    if is_pipe:
        raise StandInFeatureError(lacking("sagemaker_xgboost_container.data_utils' Pipe mode"))
    paths = data_path if isinstance(data_path, list) else [data_path]
    parts = [part for path in paths for part in _read(path, content_type, csv_weights == 1)]
    checks.check_columns(parts)
    return channels.to_matrix(parts) if parts else None


def get_size(data_path: str, is_pipe: bool = False) -> int:
    if is_pipe and os.path.exists(f"{data_path}_0"):
        return 1
    return sum(map(os.path.getsize, channels.data_files(data_path).values()))


def validate_data_file_path(data_path: str, content_type: str) -> None:
    os.stat(data_path)
    _read(data_path, content_type, weighted=False)


def _read(path: str, content_type: str, weighted: bool) -> "list[Rows]":
    channel = os.path.basename(os.path.dirname(path) if os.path.isfile(path) else path)
    files = channels.data_files(path)
    return channels.read_files(channel, files, get_content_type(content_type), weighted)
