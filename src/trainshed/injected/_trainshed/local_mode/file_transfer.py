"""Copies the user's files to the server, and a job's results back."""

import os
import secrets
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from botocore.exceptions import ClientError

from ..upload_cache import THREADS, UploadCache, new_code_folder
from .server import say

BUCKET = "trainshed-local"
NOTICEABLE_BYTES = 200 * 2**20


def split(uri: str) -> "tuple[str, str]":
    """Splits an S3 URI into its bucket and key."""
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


class FileTransfer:
    """Uploads to, and downloads from, the server's bucket for local mode."""

    def __init__(self, s3: Any) -> None:
        self.s3 = s3
        try:
            s3.head_bucket(Bucket=BUCKET)
        except ClientError:
            s3.create_bucket(Bucket=BUCKET)

    def send(self, origin: str, files: "dict[str, str]") -> str:
        """Uploads files, and returns the URI of a folder that holds this version of them.

        Only what has changed is uploaded.
        """
        if not files:
            say(f"{origin} is empty, which a channel can't be, so the job finds .empty in it.")
            files = {".empty": os.devnull}
        said = False

        def say_if_slow(done: int, total: int) -> None:
            nonlocal said
            if total > NOTICEABLE_BYTES and not said:
                said = True
                say(f"Copying {origin} ({total / 2**30:.1f} GiB).")

        folder = UploadCache(self.s3, BUCKET).send_input(origin, files, say_if_slow)
        return f"s3://{BUCKET}/{folder}"

    def send_archive(self, files: "dict[str, str]") -> str:
        """Uploads files as a sourcedir.tar.gz, and returns its URI."""
        key = new_code_folder() + "sourcedir.tar.gz"
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
                tar.dereference = True
                for name, path in files.items():
                    tar.add(path, name)
            archive.seek(0)
            self.s3.upload_fileobj(archive, BUCKET, key)
        return f"s3://{BUCKET}/{key}"

    def new_output_folder(self) -> str:
        return f"s3://{BUCKET}/outputs/{secrets.token_hex(8)}"

    def fetch(self, uri: str, path: str) -> bool:
        """Downloads an object to `path`. Returns False if there is no such object."""
        if split(uri)[1] not in self.keys(uri):
            return False
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self.s3.download_file(*split(uri), path)
        return True

    def download_outputs(self, uri: str, folder: str) -> None:
        """Downloads everything under an output folder into `folder`, and deletes it from S3."""
        bucket, prefix = split(f"{uri}/")
        os.makedirs(folder, exist_ok=True)

        def move(key: str) -> None:
            path = os.path.normpath(os.path.join(folder, key[len(prefix) :]))
            if key.endswith("/") or not path.startswith(os.path.join(folder, "")):
                return
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self.s3.download_file(bucket, key, path)
            self.s3.delete_object(Bucket=bucket, Key=key)

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(move, self.keys(f"{uri}/")))

    def keys(self, uri: str) -> "list[str]":
        bucket, prefix = split(uri)
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return list(filter(None, pages.search("Contents[].Key")))
