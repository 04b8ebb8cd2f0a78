"""Creates a model on the server from one that the SDK's local client holds."""

import os
import tarfile
from typing import Any

from .archives import MODEL
from .file_transfer import FileTransfer, split
from .folders import code_files, data_files, local_path
from .server import ROLE, Server, as_text, create_with_free_name

CODE = "SAGEMAKER_SUBMIT_DIRECTORY"


def create_model(server: Server, copies: FileTransfer, local: "dict[str, Any]") -> str:
    """Uploads a local model's files, creates it on the server and returns its name there.

    `local` is the local client's DescribeModel reply.
    """
    given = local["PrimaryContainer"]
    environment = as_text(given.get("Environment"))
    source = given.get("ModelDataSource", {}).get("S3DataSource", {})
    uri = given.get("ModelDataUrl") or source.get("S3Uri")
    container = {"Image": given["Image"], "Environment": environment}
    container.update(_model_data(copies, uri) if uri else {})
    if environment.get(CODE, "").startswith("file:"):
        data = list(filter(None, [uri and local_path(uri)]))
        files = code_files(local_path(environment[CODE]) or "", data)
        environment[CODE] = copies.send_archive(files)
    return create_with_free_name(
        local["ModelName"],
        lambda name: server.sagemaker.create_model(
            ModelName=name, PrimaryContainer=container, ExecutionRoleArn=ROLE
        ),
    )


def _model_data(copies: FileTransfer, uri: str) -> "dict[str, Any]":
    """Returns the container's model data fields for an archive, its folder, or loose files."""
    path = local_path(uri)
    if path is None:
        return _in_s3(copies, uri)
    packed = os.path.join(path, MODEL) if os.path.isdir(path) else path
    if os.path.isfile(packed) and tarfile.is_tarfile(packed):
        return {"ModelDataUrl": copies.send(packed, {MODEL: packed}) + MODEL}
    return _uncompressed_source(copies.send(path, data_files(path)))


def _in_s3(copies: FileTransfer, uri: str) -> "dict[str, Any]":
    keys = copies.keys(uri)
    key = split(uri)[1]
    if not keys or (key in keys and key.endswith((".tar.gz", ".tgz", ".tar"))):
        return {"ModelDataUrl": uri}
    if key in keys:
        return _uncompressed_source(uri, "S3Object")
    packed = f"{uri.rstrip('/')}/{MODEL}"
    return {"ModelDataUrl": packed} if split(packed)[1] in keys else _uncompressed_source(uri)


def _uncompressed_source(uri: str, kind: str = "S3Prefix") -> "dict[str, Any]":
    source = {"S3Uri": uri, "S3DataType": kind, "CompressionType": "None"}
    return {"ModelDataSource": {"S3DataSource": source}}
