"""A local model as one of the server's, for as long as something serves it."""

import os
import tarfile
from typing import Any

from .archives import MODEL
from .copies import Copies, split
from .folders import code_files, data_files, local_path
from .server import ROLE, Server, as_text, create_as

CODE = "SAGEMAKER_SUBMIT_DIRECTORY"


def create_model(server: Server, copies: Copies, local: "dict[str, Any]") -> str:
    """`local` is the local client's DescribeModel reply. Returns the server's name for it."""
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
    return create_as(
        local["ModelName"],
        lambda name: server.sagemaker.create_model(
            ModelName=name, PrimaryContainer=container, ExecutionRoleArn=ROLE
        ),
    )


def _model_data(copies: Copies, uri: str) -> "dict[str, Any]":
    """Local mode takes an archive, a folder with an archive in it, or loose files."""
    path = local_path(uri)
    if path is None:
        return _in_s3(copies, uri)
    packed = os.path.join(path, MODEL) if os.path.isdir(path) else path
    if os.path.isfile(packed) and tarfile.is_tarfile(packed):
        return {"ModelDataUrl": copies.send(packed, {MODEL: packed}) + MODEL}
    return _loose(copies.send(path, data_files(path)))


def _in_s3(copies: Copies, uri: str) -> "dict[str, Any]":
    keys, key = copies.keys(uri), split(uri)[1]
    if not keys or (key in keys and key.endswith((".tar.gz", ".tgz", ".tar"))):
        return {"ModelDataUrl": uri}
    if key in keys:
        return _loose(uri, "S3Object")
    packed = f"{uri.rstrip('/')}/{MODEL}"
    return {"ModelDataUrl": packed} if split(packed)[1] in keys else _loose(uri)


def _loose(uri: str, kind: str = "S3Prefix") -> "dict[str, Any]":
    source = {"S3Uri": uri, "S3DataType": kind, "CompressionType": "None"}
    return {"ModelDataSource": {"S3DataSource": source}}
