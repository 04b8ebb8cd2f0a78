"""Copies local files to our S3 and back, for the commands that work without an SDK."""

import os
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from botocore.exceptions import ClientError

from trainshed.client.aws_clients import local_client
from trainshed.client.connection import Connection
from trainshed.client.source_folder import SourceFolder
from trainshed.core.account import LOCAL_BUCKET
from trainshed.core.errors import UserError
from trainshed.core.spec import S3Location
from trainshed.injected._trainshed.upload_cache import FileChanged, UploadCache, new_code_folder
from trainshed.supervisor.data.unpacking import unpack_members
from trainshed.util.tar import BoundedMember
from trainshed.util.units import MIB, format_size

ROOT = S3Location(LOCAL_BUCKET, "")


class Transfers:
    """Sends a job's code and inputs to S3, and unpacks its results."""

    def __init__(self, connection: Connection, progress: Callable[[str], None]) -> None:
        self._s3 = local_client(connection, "s3")
        self._cache = UploadCache(self._s3, LOCAL_BUCKET)
        self._progress = progress
        self.notes: list[str] = []
        self._s3.create_bucket(Bucket=LOCAL_BUCKET)

    def send_input(self, path: Path) -> tuple[S3Location, int]:
        """Copies a file or folder to where no later job changes it. Returns that and its size."""
        files = {name: str(file) for name, file in _files_of(path)}
        if not files:
            raise UserError(f"{path} holds no files, and a channel must have some.")
        try:
            folder = self._cache.send_input(str(path), files, partial(self._copying, path))
        except FileChanged as error:
            raise UserError(str(error)) from None
        return ROOT / folder, sum(map(os.path.getsize, files.values()))

    def send_archive(
        self, source: SourceFolder, links: Mapping[str, str], earlier: S3Location | None = None
    ) -> S3Location:
        location = ROOT / new_code_folder() / "sourcedir.tar.gz"
        with tempfile.TemporaryFile() as archive, ExitStack() as stack:
            old = None
            if earlier:
                with suppress(ClientError, tarfile.TarError):  # then there is nothing to keep
                    body = self._s3.get_object(Bucket=earlier.bucket, Key=earlier.key)["Body"]
                    old = stack.enter_context(
                        tarfile.open(fileobj=body, mode="r|*", tarinfo=BoundedMember)
                    )
            try:
                kept = source.pack(archive, links, old)
            except tarfile.TarError as error:
                raise UserError(f"Can't read the first job's code, {earlier}: {error}") from error
            if kept:
                self.notes.append(
                    f"Kept from the first job, since {source.root} lacks them: {', '.join(kept)}"
                )
            archive.seek(0)
            self._s3.upload_fileobj(archive, LOCAL_BUCKET, location.key)
        return location

    def send_loose(self, source: SourceFolder) -> S3Location:
        folder = new_code_folder()
        files = {folder + name: str(source.root / name) for name in source.files}
        self._cache.upload(files, partial(self._copying, source.root), unchanged={})
        return ROOT / folder

    def unpack(self, archive: S3Location, folder: Path, prefix: str = "") -> None:
        """Unpacks the members whose names have this prefix. A missing archive has none."""
        try:
            body = self._s3.get_object(Bucket=archive.bucket, Key=archive.key)["Body"]
        except self._s3.exceptions.NoSuchKey:
            return
        self._progress(f"Unpacking {archive}")
        with tarfile.open(fileobj=body, mode="r|gz", bufsize=MIB, tarinfo=BoundedMember) as tar:
            wanted = (member for member in tar if member.name.startswith(prefix))
            unpack_members(tar, wanted, folder, str(archive))

    def _copying(self, path: Path, done: int, total: int) -> None:
        self._progress(f"Copying {path}: {format_size(done)} of {format_size(total)}")


def _files_of(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[tuple[str, Path]]:
    """Yields each file at or below a path, with its name. It follows links, as a script would."""
    if path.name != path.name.encode(errors="replace").decode():
        raise UserError(f"The name {os.fsencode(path)!r} isn't UTF-8, so it can't be a key.")
    if not os.access(path, os.R_OK):  # the job would run on part of its data
        problem = "can't be read" if os.path.exists(path) else "is a link to nothing"
        raise UserError(f"{path} {problem}.")
    if path.is_file():
        yield path.name, path
    elif path.is_dir() and path.resolve() not in above:
        for child in sorted(path.iterdir()):
            for name, file in _files_of(child, above | {path.resolve()}):
                yield f"{path.name}/{name}" if above else name, file
