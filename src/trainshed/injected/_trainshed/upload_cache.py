"""Copies a user's files to S3, for `trainshed train` and for the SDKs' local mode.

The keys have this form, which `gc` relies on to free the copies that no job uses:

    code/RANDOM/...               the code of one job
    inputs/PATH-STATE/...         the files at one local path, in one state; never changed
    inputs/PATH.json              the state of that path that was sent last

It is here because local mode runs in the user's interpreter, which can't import trainshed.
"""

import hashlib
import json
import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Progress = Callable[[int, int], None]  # is told the bytes done, and the bytes in all

CODE_PREFIX = "code/"
INPUTS_PREFIX = "inputs/"
THREADS = 8
SMALL_BYTES = 16 * 2**20
LARGEST_COPY_BYTES = 5 * 2**30  # S3's limit for CopyObject


class FileChanged(RuntimeError):
    """A file changed while it was being copied, so its copy can't be trusted."""


def new_code_folder() -> str:
    """Returns the key of a folder for one job's code."""
    return f"{CODE_PREFIX}{secrets.token_hex(8)}/"


class UploadCache:
    """Uploads files through a botocore client, skipping those that the bucket has already."""

    def __init__(self, s3: "Any", bucket: str) -> None:
        self._s3 = s3
        self._bucket = bucket

    def send_input(self, origin: str, files: "dict[str, str]", progress: "Progress") -> str:
        """Returns the key of a folder that holds `files`, given as names and paths, as they are."""
        stamps = {name: _stamp(path) for name, path in files.items()}
        family = INPUTS_PREFIX + _digest(os.path.realpath(origin))
        folder = f"{family}-{_digest(json.dumps(stamps))}/"
        last: dict[str, Any] = {"folder": "", "stamps": {}}
        with suppress(self._s3.exceptions.NoSuchKey):
            last = json.load(self._s3.get_object(Bucket=self._bucket, Key=f"{family}.json")["Body"])
        stored = set(self._keys(f"{family}-"))
        due = [name for name in files if folder + name not in stored]
        unchanged = {
            folder + name: last["folder"] + name
            for name in due
            if last["stamps"].get(name) == stamps[name] and last["folder"] + name in stored
        }
        self.upload({folder + name: files[name] for name in due}, progress, unchanged)
        for name in due:
            if os.path.isfile(files[name]) and _stamp(files[name]) != stamps[name]:
                raise FileChanged(
                    f"{files[name]} changed while it was being copied. Try again once nothing is "
                    "writing to it."
                )
        state = json.dumps({"folder": folder, "stamps": stamps})
        self._s3.put_object(Bucket=self._bucket, Key=f"{family}.json", Body=state)
        return folder

    def upload(
        self, files: "dict[str, str]", progress: "Progress", unchanged: "dict[str, str]"
    ) -> None:
        """Uploads each path to its key, or copies the object that `unchanged` names for the key."""
        sizes = {key: os.path.getsize(path) for key, path in files.items()}
        total, done = sum(sizes.values()), 0

        def advance(size: int) -> None:
            nonlocal done
            done += size
            progress(done, total)

        def upload_one(key: str) -> None:
            if key in unchanged and sizes[key] < LARGEST_COPY_BYTES:
                source = {"Bucket": self._bucket, "Key": unchanged[key]}
                self._s3.copy_object(Bucket=self._bucket, Key=key, CopySource=source)
                advance(sizes[key])
            elif sizes[key] > SMALL_BYTES:
                self._s3.upload_file(files[key], self._bucket, key, Callback=advance)
            else:
                with open(files[key], "rb") as file:
                    self._s3.put_object(Bucket=self._bucket, Key=key, Body=file.read())
                advance(sizes[key])

        if files:
            progress(0, total)
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(upload_one, files))  # after an error or Ctrl-C, map cancels the rest

    def _keys(self, prefix: str) -> "list[str]":
        paginator = self._s3.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self._bucket, Prefix=prefix)
        return list(filter(None, pages.search("Contents[].Key")))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def _stamp(path: str) -> "list[int]":
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
