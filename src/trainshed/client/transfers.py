"""Local files to our S3 and back, for the commands that stand in for an SDK."""

import hashlib
import json
import os
import secrets
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from trainshed.client.aws_clients import local_client
from trainshed.client.connection import Connection
from trainshed.client.source_folder import SourceFolder
from trainshed.model.account import LOCAL_BUCKET
from trainshed.model.archives import BoundedMember
from trainshed.model.errors import UserError
from trainshed.model.spec import S3Location
from trainshed.model.units import GIB, MIB, format_size
from trainshed.supervisor.unpacking import unpack_member

ROOT = S3Location(LOCAL_BUCKET, "")
THREADS = 8
SMALL_BYTES, LARGEST_COPY_BYTES = 16 * MIB, 5 * GIB


class Transfers:
    def __init__(self, connection: Connection, progress: Callable[[str], None]) -> None:
        self._s3 = local_client(connection, "s3")
        self._progress = progress
        self.notes: list[str] = []
        self._s3.create_bucket(Bucket=LOCAL_BUCKET)

    def send_input(self, path: Path) -> tuple[S3Location, int]:
        """To a folder for this state of its files, which no later job changes. With its size."""
        files = dict(_files_of(path))
        if not files:
            raise UserError(f"{path} holds no files, and a channel must have some.")
        stamps = {name: _stamp(file) for name, file in files.items()}
        family = f"inputs/{_digest(os.fsencode(path.resolve()))}"
        folder = f"{family}-{_digest(json.dumps(stamps).encode())}/"
        last: dict[str, Any] = {"stamps": {}}
        with suppress(ClientError):
            last = json.load(self._s3.get_object(Bucket=LOCAL_BUCKET, Key=f"{family}.json")["Body"])
        stored = set(self._keys(f"{family}-"))
        due: dict[str, Path] = {
            folder + name: file for name, file in files.items() if folder + name not in stored
        }
        same = {
            folder + name: older
            for name, stamp in last["stamps"].items()
            if stamp == stamps.get(name) and (older := last["folder"] + name) in stored
        }
        self._upload(due, f"Copying {path}", same)
        for key, file in due.items():
            if _stamp(file) != stamps[key.removeprefix(folder)]:
                raise UserError(
                    f"{file} changed while it was being copied",
                    fix="Try again once nothing is writing to it.",
                )
        self._s3.put_object(
            Bucket=LOCAL_BUCKET,
            Key=f"{family}.json",
            Body=json.dumps({"folder": folder, "stamps": stamps}),
        )
        return ROOT / folder, sum(stamp[0] for stamp in stamps.values())

    def send_archive(
        self, source: SourceFolder, links: Mapping[str, str], earlier: S3Location | None = None
    ) -> S3Location:
        location = _new_code_folder() / "sourcedir.tar.gz"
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
        folder = _new_code_folder()
        files = {(folder / name).key: source.root / name for name in source.files}
        self._upload(files, f"Copying {source.root}", {})
        return folder / ""

    def unpack(self, archive: S3Location, folder: Path, prefix: str = "") -> None:
        """Unpacks the members whose names have this prefix. A missing archive has none."""
        try:
            body = self._s3.get_object(Bucket=archive.bucket, Key=archive.key)["Body"]
        except self._s3.exceptions.NoSuchKey:
            return
        self._progress(f"Unpacking {archive}")
        with tarfile.open(fileobj=body, mode="r|gz", bufsize=MIB, tarinfo=BoundedMember) as tar:
            for member in tar:
                if member.name.startswith(prefix):
                    unpack_member(tar, member, folder, str(archive), "its folder")

    def _keys(self, prefix: str) -> Iterator[str]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=LOCAL_BUCKET, Prefix=prefix
        )
        return filter(None, pages.search("Contents[].Key"))

    def _upload(self, files: Mapping[str, Path], doing: str, same: Mapping[str, str]) -> None:
        """`same` names objects that have a file's content already."""
        total, done = format_size(sum(file.stat().st_size for file in files.values())), 0

        def advance(size: int) -> None:
            nonlocal done
            done += size
            self._progress(f"{doing}: {format_size(done)} of {total}")

        def upload(key: str) -> None:
            size = files[key].stat().st_size
            if key in same and size < LARGEST_COPY_BYTES:
                self._s3.copy_object(
                    Bucket=LOCAL_BUCKET,
                    Key=key,
                    CopySource={"Bucket": LOCAL_BUCKET, "Key": same[key]},
                )
                advance(size)
            elif size > SMALL_BYTES:
                self._s3.upload_file(str(files[key]), LOCAL_BUCKET, key, Callback=advance)
            else:
                self._s3.put_object(Bucket=LOCAL_BUCKET, Key=key, Body=files[key].read_bytes())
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
    if not os.access(path, os.R_OK):  # the job would run on part of its data
        problem = "can't be read" if os.path.exists(path) else "is a link to nothing"
        raise UserError(f"{path} {problem}.")
    if path.is_file():
        yield path.name, path
    elif path.is_dir() and path.resolve() not in above:
        for child in sorted(path.iterdir()):
            for name, file in _files_of(child, above | {path.resolve()}):
                yield f"{path.name}/{name}" if above else name, file


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _new_code_folder() -> S3Location:
    return ROOT / f"code/{secrets.token_hex(8)}"
