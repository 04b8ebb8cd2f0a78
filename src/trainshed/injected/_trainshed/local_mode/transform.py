"""Batch transform."""

import os
from typing import Any

from .file_transfer import FileTransfer
from .folders import data_files, local_path
from .models import create_model
from .server import Server, as_text, local_type, only
from .tail import Ended, LocalModeJob


def transform(session: Any, given: "dict[str, Any]") -> Ended:
    """Runs a transform job to its end, and downloads its output if that has a local path."""
    server = Server(session)
    name = given["TransformJobName"]
    copies = FileTransfer(server.s3)
    data = given["TransformInput"]
    output = given["TransformOutput"]
    source = dict(data["DataSource"]["S3DataSource"])
    path = local_path(source["S3Uri"])
    if path:
        # Here local mode reads the one file, or those at the top of the folder.
        files = {os.path.basename(path): path} if os.path.isfile(path) else data_files(path)
        files = {name: file for name, file in files.items() if "/" not in name}
        if not files:
            raise RuntimeError(f"Invalid data source: {path} has no files at its top.")
        source["S3Uri"] = copies.send(path, files)
    folder = local_path(output["S3OutputPath"])
    uri = copies.new_output_folder() if folder else f"{output['S3OutputPath'].rstrip('/')}/{name}"
    local_model = session.sagemaker_client.describe_model(given["ModelName"])
    request = {
        "TransformInput": dict(data, DataSource={"S3DataSource": source}),
        "TransformOutput": dict(only(output, "Accept", "AssembleWith"), S3OutputPath=uri),
        "TransformResources": {
            "InstanceType": local_type(given["TransformResources"]["InstanceType"]),
            "InstanceCount": 1,
        },
        "Environment": as_text(given.get("Environment")),
        **only(given, "BatchStrategy", "MaxPayloadInMB", "DataProcessing"),
        "ModelName": create_model(server, copies, local_model),
    }
    try:
        job = LocalModeJob(server, "Transform", name, request)
    finally:
        server.sagemaker.delete_model(ModelName=request["ModelName"])
    if folder:
        copies.download_outputs(uri, folder)
    job.raise_unless_completed()
    asked = only(given, "TransformJobName", "ModelName", "TransformInput", "TransformOutput")
    return Ended(job, **asked)
