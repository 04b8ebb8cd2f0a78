"""Processing jobs."""

from typing import Any

from .file_transfer import FileTransfer
from .folders import data_files, local_path
from .server import ROLE, Server, as_text, local_type, only
from .tail import Ended, LocalModeJob

LONGEST_RUN_SECONDS = 9 * 86_400


def process(session: Any, given: "dict[str, Any]") -> Ended:
    """Runs a processing job to its end, and downloads the outputs that have local paths."""
    server = Server(session)
    copies = FileTransfer(server.s3)
    cluster = given["ProcessingResources"]["ClusterConfig"]
    outputs = []
    downloads = {}
    for output in (given.get("ProcessingOutputConfig") or {}).get("Outputs", []):
        folder = "S3Output" in output and local_path(output["S3Output"]["S3Uri"])
        if folder:
            uri = copies.new_output_folder()
            output = dict(output, S3Output=dict(output["S3Output"], S3Uri=uri))
            downloads[uri] = folder
        outputs.append(output)
    request = {
        "RoleArn": ROLE,
        "AppSpecification": only(
            given["AppSpecification"], "ImageUri", "ContainerEntrypoint", "ContainerArguments"
        ),
        "ProcessingResources": {
            "ClusterConfig": {
                "InstanceType": local_type(cluster["InstanceType"]),
                "InstanceCount": cluster["InstanceCount"],
                "VolumeSizeInGB": 30,  # required, but the type has a disk of its own
            }
        },
        "StoppingCondition": {"MaxRuntimeInSeconds": LONGEST_RUN_SECONDS},
        "Environment": as_text(given.get("Environment")),
        "ProcessingInputs": [_input(copies, each) for each in given.get("ProcessingInputs") or []],
    }
    if outputs:
        request["ProcessingOutputConfig"] = {"Outputs": outputs}
    job = LocalModeJob(server, "Processing", given["ProcessingJobName"], request)
    for uri, folder in downloads.items():
        copies.download_outputs(uri, folder)
    job.raise_unless_completed()
    asked = only(given, "ProcessingJobName", "ProcessingInputs", "ProcessingOutputConfig")
    return Ended(job, **asked)


def _input(copies: FileTransfer, given: "dict[str, Any]") -> "dict[str, Any]":
    """Returns a processing input, with any local path uploaded and replaced by its S3 URI."""
    path = "S3Input" in given and local_path(given["S3Input"]["S3Uri"])
    if not path:
        return given
    return dict(given, S3Input=dict(given["S3Input"], S3Uri=copies.send(path, data_files(path))))
