"""A bucket in a real S3, or in anything that speaks its API."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import boto3
import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.config import Config

from trainshed.config import BucketSource
from trainshed.core.account import DEFAULT_REGION
from trainshed.core.errors import Denied
from trainshed.core.findings import Cause
from trainshed.external_buckets.cache import Cache
from trainshed.external_buckets.source import ExternalBucketError, external_object
from trainshed.store.objects.types import (
    Attributes,
    NoSuchBucket,
    NoSuchKey,
    Progress,
    StoredObject,
    ignore_progress,
)
from trainshed.util.units import MIB

# A client would give up waiting while a larger object is fetched, so it is passed on as it comes.
FETCHED_WHOLE_BYTES = 256 * MIB
TRIES = 3
_HEADERS = (
    "CacheControl",
    "ContentDisposition",
    "ContentEncoding",
    "ContentLanguage",
    "ContentType",
    "StorageClass",
)
_TRANSFER_ERRORS = (
    exceptions.IncompleteReadError,
    exceptions.ResponseStreamingError,
    exceptions.ReadTimeoutError,
)


class _Garbled(exceptions.IncompleteReadError):
    fmt = "its content doesn't match its ETag"


class RemoteBucket:
    """Reads and writes one real bucket through boto3, and caches what it downloads."""

    def __init__(self, name: str, settings: BucketSource, cache: Path, own_url: str | None) -> None:
        self._name = name
        self._where = settings.endpoint or (
            f"profile {settings.profile}" if settings.profile else "AWS"
        )
        with self._translate_errors():
            self._s3 = _client(settings)
        if self._s3.meta.endpoint_url == own_url:
            raise ExternalBucketError(
                f"The upstream of {name} is this server, which was started with trainshed's own "
                "variables set",
                fix="Run `trainshed down`, and start it from a plain shell.",
            )
        self._cache = Cache(cache, self._s3.meta.endpoint_url)

    def find(self, key: str) -> StoredObject | None:
        try:
            with self._translate_errors(key):
                reply = self._s3.head_object(Bucket=self._name, Key=key)
        except NoSuchKey:  # a reply to HEAD doesn't say which of the two is missing
            with suppress(Denied), self._translate_errors():
                self._s3.head_bucket(Bucket=self._name)
            return None
        attributes = Attributes({n: reply[n] for n in _HEADERS if n in reply}, reply["Metadata"])
        facts = reply["ContentLength"], reply["ETag"], reply["LastModified"]
        return external_object(self._name, key, *facts, attributes)

    def browse(self, prefix: str, delimiter: str, after: str) -> Iterator[StoredObject | str]:
        options = {"Prefix": prefix, "Delimiter": delimiter, "StartAfter": after}
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=self._name, **{name: value for name, value in options.items() if value}
        )
        with self._translate_errors():
            for page in pages:
                entries: dict[str, StoredObject | str] = {
                    each["Prefix"]: each["Prefix"] for each in page.get("CommonPrefixes", [])
                }
                for each in page.get("Contents", []):
                    facts = each["Key"], each["Size"], each["ETag"], each["LastModified"]
                    entries[each["Key"]] = external_object(self._name, *facts)
                yield from (entries[name] for name in sorted(entries) if name > after)

    def open(self, stored: StoredObject) -> BinaryIO:
        if stored.size <= FETCHED_WHOLE_BYTES or self._cache.find(stored):
            return self.file(stored).open("rb", buffering=0)
        return cast(BinaryIO, _Stream(self, stored))

    def file(self, stored: StoredObject, progress: Progress = ignore_progress) -> Path:
        return self._cache.find(stored) or self._cache.provide(
            stored, lambda file: self._download(stored, file, progress)
        )

    def put(self, key: str, content: BinaryIO, attributes: Attributes) -> None:
        options: dict[str, Any] = {**attributes.headers, "Metadata": attributes.metadata}
        with self._translate_errors(key):
            self._s3.upload_fileobj(content, self._name, key, ExtraArgs=options)

    def delete(self, key: str) -> None:
        with self._translate_errors(key):
            self._s3.delete_object(Bucket=self._name, Key=key)

    def get(self, stored: StoredObject, start: int = 0) -> dict[str, Any]:
        """Calls GetObject from byte `start` on. It fails if the object's ETag has changed."""
        options = {"Range": f"bytes={start}-"} if start else {}
        reply: dict[str, Any] = self._s3.get_object(
            Bucket=self._name, Key=stored.key, IfMatch=f'"{stored.etag}"', **options
        )
        return reply

    def _download(self, stored: StoredObject, file: IO[bytes], progress: Progress) -> None:
        with self._translate_errors(stored.key):
            for tries_left in reversed(range(TRIES)):
                file.truncate(file.seek(0))
                try:
                    return _copy(self.get(stored), stored, file, progress)
                except _TRANSFER_ERRORS as error:
                    if not tries_left:
                        raise self._failed(
                            stored.key, f"the transfer broke {TRIES} times: {error}"
                        ) from None
        return None

    @contextmanager
    def _translate_errors(self, key: str = "") -> Iterator[None]:
        """Turns botocore's errors into the store's own."""
        try:
            yield
        except exceptions.ClientError as error:
            code = error.response["Error"].get("Code")
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status == 404:
                raise (
                    NoSuchKey(key) if key and code != "NoSuchBucket" else NoSuchBucket(self._name)
                ) from None
            if status == 403:
                raise Denied(
                    f"Access Denied to s3://{self._name}/{key} by its upstream ({self._where}): "
                    f"{error}",
                    fix="Check its credentials under [buckets] in config.toml.",
                ) from None
            changed = "it changed while it was being read; try again"
            raise self._failed(key, changed if status == 412 else str(error)) from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise self._failed(key, str(error)) from None

    def _failed(self, key: str, cause: str) -> ExternalBucketError:
        return ExternalBucketError(
            f"The upstream of s3://{self._name}/{key} ({self._where}) failed: {cause}",
            fix="Try again, or check that bucket under [buckets] in config.toml.",
            cause=Cause.NETWORK_UNREACHABLE,
        )


class _Stream(io.RawIOBase):
    """Reads an uncached object straight from its bucket, with a new request after each seek."""

    def __init__(self, bucket: RemoteBucket, stored: StoredObject) -> None:
        self._bucket = bucket
        self._stored = stored
        self.name = stored.key
        self._position = 0
        self._body: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._stored.size)[whence]
        if position != self._position:
            self._close_body()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._stored.size - self._position)
        if wanted <= 0:
            return 0
        with self._bucket._translate_errors(self.name):
            self._body = self._body or self._bucket.get(self._stored, self._position)["Body"]
            block = self._body.read(wanted)
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)

    def close(self) -> None:
        self._close_body()
        super().close()

    def _close_body(self) -> None:
        if self._body:
            self._body.close()
        self._body = None


def _copy(reply: dict[str, Any], stored: StoredObject, file: IO[bytes], progress: Progress) -> None:
    """Writes a GetObject reply's body to a file, checking its size and, if known, its MD5."""
    md5 = hashlib.md5(usedforsecurity=False)
    for block in reply["Body"].iter_chunks(MIB):
        md5.update(block)
        file.write(block)
        progress(len(block))
    plain = reply.get("ServerSideEncryption") in (None, "AES256")
    is_md5 = plain and re.fullmatch("[0-9a-f]{32}", stored.etag)
    if file.tell() != stored.size or (is_md5 and md5.hexdigest() != stored.etag):
        raise _Garbled


@lru_cache(maxsize=32)
def _client(settings: BucketSource) -> Any:
    """Returns an S3 client with the credentials that the settings name, never the environment's."""
    session = boto3.Session(botocore_session=botocore.session.Session(profile=settings.profile))
    config = Config(
        signature_version=cast(str, UNSIGNED) if settings.anonymous else None,
        connect_timeout=10,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=32,
        request_checksum_calculation="when_required",  # many S3-like servers refuse the newer kind
    )
    return session.client(
        "s3",
        settings.region or session.region_name or DEFAULT_REGION,
        endpoint_url=settings.endpoint,
        aws_access_key_id=settings.access_key,
        aws_secret_access_key=settings.secret_key,
        config=config,
    )
