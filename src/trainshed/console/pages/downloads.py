"""Downloads. Each is sent as an attachment, so that a browser never shows it as a page."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from trainshed.console.auth import Refusal
from trainshed.console.context import PageContext
from trainshed.console.pages.logs import stream_of
from trainshed.core.errors import UserError
from trainshed.core.spec import S3Location
from trainshed.job_kinds.registry import kind_of
from trainshed.jobs.finish.outputs import is_result_of
from trainshed.store.objects.blobs import read_blocks
from trainshed.store.objects.types import NoSuchBucket, NoSuchKey

_BYTES = "application/octet-stream"


def log(context: PageContext) -> Response:
    """Sends one host's whole log."""
    job = context.job()
    logs = context.logs
    stream = stream_of(logs, job, context.text("host"))
    lines = (f"{line.text}\n" for line in logs.read(stream, 0, stream.lines))
    blocks = iter(lambda: "".join(islice(lines, 5000)), "")
    return StreamingResponse(
        blocks, headers=_saved_as(f"{stream.name.replace('/', '-')}.log"), media_type=_BYTES
    )


def artifact(context: PageContext) -> Response:
    """Sends an S3 object, provided that it is one of the job's own results."""
    path = context.request.query_params.get("uri", "")
    job = context.job()
    objects = context.app.store.objects
    try:
        folders = kind_of(job.spec).result_folders(job.spec)
        if not any(path.startswith(str(folder / "")) for folder in folders):
            raise NoSuchKey(path)
        at = S3Location.parse(path)
        if not is_result_of(job, objects.head(at.bucket, at.key), objects):
            raise NoSuchKey(path)
        stored, file = objects.open(at.bucket, at.key)
    except (NoSuchBucket, NoSuchKey):
        raise Refusal(
            404, "There is no such artifact", "It may have been deleted from S3."
        ) from None

    def blocks() -> Iterator[bytes]:
        with file:
            yield from read_blocks(file, 0, stored.size)

    headers = _saved_as(path.rpartition("/")[2]) | {"content-length": str(stored.size)}
    return StreamingResponse(blocks(), headers=headers, media_type=_BYTES)


def bundle(context: PageContext) -> Response:
    """Sends the job's bundle, made by running `trainshed bundle` as a client of this server."""
    name = context.job().spec.name
    assert context.user
    # With the visitor's keys, the command is shown only what the visitor may see.
    environment = os.environ | {
        "TRAINSHED_URL": context.app.address.url,
        "TRAINSHED_ACCESS_KEY": context.user.keys.access_key,
        "TRAINSHED_SECRET_KEY": context.user.keys.secret_key,
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "trainshed", "bundle", name, "-o", "bundle.zip"]
        result = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True
        )
        if result.returncode:
            raise UserError(result.stderr.strip().rpartition("\n")[2])
        content = Path(folder, "bundle.zip").read_bytes()
    return Response(content, headers=_saved_as(f"{name}.zip"), media_type="application/zip")


def _saved_as(name: str) -> dict[str, str]:
    return {"content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
