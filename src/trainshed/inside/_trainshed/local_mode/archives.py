"""model.tar.gz and output.tar.gz as local mode leaves them, which isn't quite as AWS does."""

import os
import tarfile
import tempfile

from .copies import Copies, split

MODEL, OUTPUT = "model.tar.gz", "output.tar.gz"


def download(copies: Copies, source: str, folder: str, completed: bool) -> None:
    """A job that failed and saved nothing doesn't replace an earlier job's model."""
    model, output = os.path.join(folder, MODEL), os.path.join(folder, OUTPUT)
    os.makedirs(folder, exist_ok=True)
    if not copies.fetch(f"{source}/{MODEL}", model) and completed:
        tarfile.open(model, "w:gz").close()
    _write_output(copies, source, output, completed)


def complete_in_s3(copies: Copies, source: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, output = os.path.join(folder, MODEL), os.path.join(folder, OUTPUT)
        if not copies.keys(f"{source}/{MODEL}"):
            tarfile.open(model, "w:gz").close()
            copies.s3.upload_file(model, *split(f"{source}/{MODEL}"))
        _write_output(copies, source, output, completed=True)
        copies.s3.upload_file(output, *split(f"{source}/{OUTPUT}"))


def unpack(archive: str, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    if not os.path.exists(archive):
        return
    with tarfile.open(archive) as tar:
        if hasattr(tarfile, "tar_filter"):
            tar.extractall(folder, filter="tar")
        else:
            tar.extractall(folder, (each for each in tar if each.isfile() or each.isdir()))


def _write_output(copies: Copies, source: str, path: str, completed: bool) -> None:
    """AWS packs /opt/ml/output/data, and local mode /opt/ml/output."""
    with tempfile.TemporaryDirectory() as scratch:
        ours = os.path.join(scratch, OUTPUT)
        if not copies.fetch(f"{source}/{OUTPUT}", ours):
            if not completed:
                return
            tarfile.open(ours, "w:gz").close()
        with tarfile.open(ours) as given, tarfile.open(path, "w:gz", compresslevel=1) as tar:
            data = tarfile.TarInfo("data")
            data.type, data.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(data)
            for member in given:
                content = given.extractfile(member) if member.isfile() else None
                member.name, member.pax_headers = f"data/{member.name}", {}
                tar.addfile(member, content)
