"""Local files to our S3 and back, for the commands that stand in for an SDK."""

import hashlib
import json
import os
import secrets
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from botocore.exceptions import ClientError

from trainshed.client.aws_clients import local_client
from trainshed.client.connection import Connection
from trainshed.client.source_folder import SourceFolder
from trainshed.model.errors import UserError
from trainshed.model.spec import S3Location
from trainshed.model.units import MIB, format_size

BUCKET = "trainshed-local"
ROOT = S3Location(BUCKET, "")
THREADS = 8
SMALL_BYTES = 16 * MIB


class Transfers:
    def __init__(self, connection: Connection, progress: Callable[[str], None]) -> None:
        self._s3 = local_client(connection, "s3")
        self._progress = progress
        self._s3.create_bucket(Bucket=BUCKET)

    def send_input(self, path: Path) -> tuple[S3Location, int]:
        """Only what has changed since this path was last sent. Also gives its size."""
        folder = f"inputs/{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]}"
        files = {f"{folder}/{name}": file for name, file in _files_of(path)}
        if not files:
            raise UserError(f"{path} holds no files, and a channel must have some.")
        stamps = {key: _stamp(file) for key, file in files.items()}
        record, stored = f"{folder}.json", set(self._keys(f"{folder}/"))
        sent = {}
        with suppress(ClientError):
            sent = json.load(self._s3.get_object(Bucket=BUCKET, Key=record)["Body"])
        due = [key for key in files if key not in stored or sent.get(key) != stamps[key]]
        self._upload({key: files[key] for key in due}, f"Copying {path}")
        for key in stored - files.keys():
            self._s3.delete_object(Bucket=BUCKET, Key=key)
        self._s3.put_object(Bucket=BUCKET, Key=record, Body=json.dumps(stamps))
        return ROOT / f"{folder}/", sum(stamp[0] for stamp in stamps.values())

    def send_archive(self, source: SourceFolder, links: Mapping[str, str]) -> S3Location:
        location = _new_code_folder() / "sourcedir.tar.gz"
        with tempfile.TemporaryFile() as archive:
            source.pack(archive, links)
            archive.seek(0)
            self._s3.upload_fileobj(archive, BUCKET, location.key)
        return location

    def send_loose(self, source: SourceFolder) -> S3Location:
        folder = _new_code_folder()
        files = {(folder / name).key: source.root / name for name in source.files}
        self._upload(files, f"Copying {source.root}")
        return folder / ""

    def links_in(self, archive: S3Location) -> dict[str, str]:
        with suppress(ClientError, tarfile.TarError):
            body = self._s3.get_object(Bucket=archive.bucket, Key=archive.key)["Body"]
            with tarfile.open(fileobj=body, mode="r|*") as tar:
                return {member.name: member.linkname for member in tar if member.issym()}
        return {}

    def fetch_model(self, location: S3Location, folder: Path) -> int:
        """Returns how many files it held."""
        try:
            body = self._s3.get_object(Bucket=location.bucket, Key=location.key)["Body"]
        except self._s3.exceptions.NoSuchKey:
            return 0
        self._progress(f"Unpacking the model into {folder}")
        try:
            with tarfile.open(fileobj=body, mode="r|gz", bufsize=MIB) as tar:
                tar.extractall(folder, filter="data")
                return sum(member.isfile() for member in tar.getmembers())
        except (tarfile.TarError, OSError) as error:
            raise UserError(f"Can't unpack {location} into {folder}: {error}") from error

    def _keys(self, prefix: str) -> Iterator[str]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return filter(None, pages.search("Contents[].Key"))

    def _upload(self, files: Mapping[str, Path], doing: str) -> None:
        total, done = format_size(sum(file.stat().st_size for file in files.values())), 0

        def advance(size: int) -> None:
            nonlocal done
            done += size
            self._progress(f"{doing}: {format_size(done)} of {total}")

        def upload(key: str) -> None:
            if (size := files[key].stat().st_size) > SMALL_BYTES:
                self._s3.upload_file(str(files[key]), BUCKET, key, Callback=advance)
            else:
                self._s3.put_object(Bucket=BUCKET, Key=key, Body=files[key].read_bytes())
                advance(size)

        pool = ThreadPoolExecutor(THREADS)
        try:
            list(pool.map(upload, files))
        finally:
            pool.shutdown(cancel_futures=True)


def _files_of(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[tuple[str, Path]]:
    """Links are followed, as the script would follow them."""
    if path.name != path.name.encode(errors="replace").decode():
        raise UserError(f"The name {os.fsencode(path)!r} isn't UTF-8, so it can't be a key.")
    if path.is_file():
        yield path.name, path
    elif path.is_dir() and path.resolve() not in above:
        for child in sorted(path.iterdir()):
            for name, file in _files_of(child, above | {path.resolve()}):
                yield f"{path.name}/{name}" if above else name, file


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _new_code_folder() -> S3Location:
    return ROOT / f"code/{secrets.token_hex(8)}"
