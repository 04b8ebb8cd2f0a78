from ...model_server.arrays import (
    WRITTEN,
    array_to_csv,
    array_to_npy,
    csv_to_numpy,
    decode,
    encode,
    json_to_numpy,
    npy_to_numpy,
)
from ...model_server.messages import to_json as array_to_json

__all__ = [
    "SUPPORTED_CONTENT_TYPES",
    "array_to_csv",
    "array_to_json",
    "array_to_npy",
    "csv_to_numpy",
    "decode",
    "encode",
    "json_to_numpy",
    "npy_to_numpy",
]

SUPPORTED_CONTENT_TYPES = set(WRITTEN)
