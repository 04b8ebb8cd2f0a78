"""The user's files to the server and back. The keys are `trainshed train`'s, which `gc` knows."""

import hashlib
import json
import os
import secrets
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from botocore.exceptions import ClientError

from .server import say

BUCKET = "trainshed-local"
THREADS = 8
SMALL_BYTES, NOTICEABLE_BYTES, LARGEST_COPY_BYTES = 16 * 2**20, 200 * 2**20, 5 * 2**30


def split(uri: str) -> "tuple[str, str]":
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


class Copies:
    def __init__(self, s3: Any) -> None:
        self.s3 = s3
        try:
            s3.head_bucket(Bucket=BUCKET)
        except ClientError:
            s3.create_bucket(Bucket=BUCKET)

    def send(self, origin: str, files: "dict[str, str]") -> str:
        """To a folder for this state of the files. Only what has changed is uploaded."""
        if not files:
            say(f"{origin} is empty, which a channel can't be, so the job finds .empty in it.")
            files = {".empty": os.devnull}
        stamps = {name: _stamp(path) for name, path in files.items()}
        family = f"inputs/{_digest(os.path.realpath(origin))}"
        folder = f"{family}-{_digest(json.dumps(stamps))}/"
        last: dict[str, Any] = {"folder": "", "stamps": {}}
        with suppress(ClientError):
            last = json.load(self.s3.get_object(Bucket=BUCKET, Key=f"{family}.json")["Body"])
        stored = set(self.keys(f"s3://{BUCKET}/{family}-"))
        due = [name for name in files if folder + name not in stored]
        size = sum(stamps[name][0] for name in due)
        if size > NOTICEABLE_BYTES:
            say(f"Copying {origin} ({size / 2**30:.1f} GiB).")

        def send_one(name: str) -> None:
            place, older = {"Bucket": BUCKET, "Key": folder + name}, last["folder"] + name
            same = older in stored and last["stamps"].get(name) == stamps[name]
            if same and stamps[name][0] < LARGEST_COPY_BYTES:
                self.s3.copy_object(CopySource={"Bucket": BUCKET, "Key": older}, **place)
            elif stamps[name][0] > SMALL_BYTES:
                self.s3.upload_file(files[name], **place)
            else:
                with open(files[name], "rb") as file:
                    self.s3.put_object(Body=file.read(), **place)

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(send_one, due))
        for name in due:
            if os.path.isfile(files[name]) and _stamp(files[name]) != stamps[name]:
                raise RuntimeError(
                    f"{files[name]} changed while it was being copied. Try again once nothing is "
                    "writing to it."
                )
        state = json.dumps({"folder": folder, "stamps": stamps})
        self.s3.put_object(Bucket=BUCKET, Key=f"{family}.json", Body=state)
        return f"s3://{BUCKET}/{folder}"

    def send_archive(self, files: "dict[str, str]") -> str:
        key = f"code/{secrets.token_hex(8)}/sourcedir.tar.gz"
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
        """False if there is no such object."""
        if split(uri)[1] not in self.keys(uri):
            return False
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self.s3.download_file(*split(uri), path)
        return True

    def bring_back(self, uri: str, folder: str) -> None:
        """Moves all that is under an output folder of ours."""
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


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def _stamp(path: str) -> "list[int]":
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
