"""model.tar.gz and output.tar.gz as local mode leaves them, which isn't quite as AWS does."""

import errno
import json
import os
import tarfile
import tempfile
from contextlib import suppress

from .file_transfer import FileTransfer, split

MODEL = "model.tar.gz"
OUTPUT = "output.tar.gz"
UNPACKED_RECORD = ".trainshed-unpacked.json"


def download(copies: FileTransfer, source: str, folder: str, completed: bool) -> None:
    """Downloads a job's two archives into `folder`.

    A job that failed and saved nothing doesn't replace an earlier job's model.
    """
    model = os.path.join(folder, MODEL)
    output = os.path.join(folder, OUTPUT)
    os.makedirs(folder, exist_ok=True)
    if not copies.fetch(f"{source}/{MODEL}", model) and completed:
        tarfile.open(model, "w:gz").close()
    _write_output(copies, source, output, completed)


def complete_in_s3(copies: FileTransfer, source: str) -> None:
    """Makes a job's archives in S3 what local mode would leave: both present, in its layout."""
    with tempfile.TemporaryDirectory() as folder:
        model = os.path.join(folder, MODEL)
        output = os.path.join(folder, OUTPUT)
        if not copies.keys(f"{source}/{MODEL}"):
            tarfile.open(model, "w:gz").close()
            copies.s3.upload_file(model, *split(f"{source}/{MODEL}"))
        _write_output(copies, source, output, completed=True)
        copies.s3.upload_file(output, *split(f"{source}/{OUTPUT}"))


def unpack(archive: str, root: str, name: str) -> None:
    """Unpacks into the folder `name` under `root`, in place of what was unpacked there last.

    A record in `root` lists those files. Any other file, and any that has changed since, stays.
    """
    folder = os.path.join(root, name)
    record_path = os.path.join(root, UNPACKED_RECORD)
    os.makedirs(folder, exist_ok=True)
    if not os.path.exists(archive):
        return
    record: dict[str, dict[str, list[int]]] = {}
    with suppress(FileNotFoundError, ValueError), open(record_path) as file:
        record = json.load(file)
    for member, stamp in record.get(name, {}).items():
        with suppress(FileNotFoundError, NotADirectoryError):
            if _stamp(os.path.join(folder, member)) == stamp:
                os.unlink(os.path.join(folder, member))
    try:
        files = _extract(archive, folder)
    except (RecursionError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
            raise
        raise RuntimeError(
            f"{archive} is whole, but its folders are nested too deeply to unpack into {folder}. "
            "Have the script save its files in fewer nested folders."
        ) from None
    record[name] = {member: _stamp(os.path.join(folder, member)) for member in files}
    with open(record_path, "w") as file:
        json.dump(record, file)


def _extract(archive: str, folder: str) -> "list[str]":
    """Unpacks an archive, and returns the names of its members that aren't folders."""
    with tarfile.open(archive) as tar:
        if hasattr(tarfile, "tar_filter"):
            members = tar.getmembers()
            tar.extractall(folder, members, filter="tar")
        else:
            members = [each for each in tar if each.isfile() or each.isdir()]
            tar.extractall(folder, members)
    return [each.name for each in members if not each.isdir()]


def _stamp(path: str) -> "list[int]":
    """Returns a file's size and times, which show whether it has changed."""
    status = os.lstat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _write_output(copies: FileTransfer, source: str, path: str, completed: bool) -> None:
    """Repacks a job's output.tar.gz with its files under data/. AWS packs /opt/ml/output/data, but
    local mode packs /opt/ml/output.
    """
    with tempfile.TemporaryDirectory() as scratch:
        ours = os.path.join(scratch, OUTPUT)
        if not copies.fetch(f"{source}/{OUTPUT}", ours):
            if not completed:
                return
            tarfile.open(ours, "w:gz").close()
        with tarfile.open(ours) as given, tarfile.open(path, "w:gz", compresslevel=1) as tar:
            data = tarfile.TarInfo("data")
            data.type = tarfile.DIRTYPE
            data.mode = 0o755
            tar.addfile(data)
            for member in given:
                content = given.extractfile(member) if member.isfile() else None
                member.name = f"data/{member.name}"
                member.pax_headers = {}
                tar.addfile(member, content)
