from ...model_server.messages import CSV, JSON, NPY, NPZ

__all__ = [
    "ANY",
    "CSV",
    "JSON",
    "LIBSVM",
    "NPY",
    "NPZ",
    "OCTET_STREAM",
    "UTF8_TYPES",
    "X_LIBSVM",
    "X_PARQUET",
    "X_RECORDIO_PROTOBUF",
]

ANY = "*/*"
OCTET_STREAM = "application/octet-stream"
LIBSVM = "text/libsvm"
X_LIBSVM = "text/x-libsvm"
X_PARQUET = "application/x-parquet"
X_RECORDIO_PROTOBUF = "application/x-recordio-protobuf"
UTF8_TYPES = [JSON, CSV]
