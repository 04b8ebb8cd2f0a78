"""The object store, extended with the real buckets and folders that config.toml names."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from trainshed.config import BucketSource, Config, CurrentConfig
from trainshed.core.account import DEFAULT_REGION
from trainshed.core.aws_buckets import holds_examples
from trainshed.core.errors import Denied, UserError
from trainshed.external_buckets.folder import Folder
from trainshed.external_buckets.source import Source, changed_while_read, external_object
from trainshed.store.database import Database
from trainshed.store.kms_keys import KmsKeyStore
from trainshed.store.layout import Home
from trainshed.store.objects.blobs import Blobs, NewBlob
from trainshed.store.objects.buckets import Bucket, Buckets
from trainshed.store.objects.objects import ObjectStore, Precondition, as_file
from trainshed.store.objects.types import (
    Attributes,
    NoSuchBucket,
    ObjectFile,
    Progress,
    StoredObject,
    ignore_progress,
)
from trainshed.store.objects.uploads import Part, Upload
from trainshed.store.server_files import read_address

if TYPE_CHECKING:
    from trainshed.external_buckets.s3 import RemoteBucket

_FORWARDED_OPERATIONS = (
    *("PutObject", "CopyObject", "DeleteObject", "DeleteObjects", "CreateMultipartUpload"),
    *("UploadPart", "UploadPartCopy", "CompleteMultipartUpload", "AbortMultipartUpload"),
)
_PLACEHOLDER_TIME = datetime(2020, 1, 1, tzinfo=UTC)


class _RoutedBuckets(Buckets):
    """Adds the buckets that config.toml names to the stored ones."""

    def __init__(self, database: Database, blobs: Blobs, config: Callable[[], Config]) -> None:
        super().__init__(database, blobs)
        self._config = config

    def exists(self, name: str) -> bool:
        return self._config().source_of(name) is not None or super().exists(name)

    def get(self, name: str) -> Bucket:
        if settings := self._config().source_of(name):
            return Bucket(name, settings.region or DEFAULT_REGION, _PLACEHOLDER_TIME, {})
        return super().get(name)

    def all(self) -> list[Bucket]:
        named = {name for name in self._config().buckets if not set(name) & set("*?[")}
        return [self.get(name) for name in sorted(named | {each.name for each in super().all()})]


class RoutedStore(ObjectStore):
    """Routes each call to the local store, a real bucket or a folder, by the bucket's name."""

    def __init__(self, database: Database, home: Home, config: CurrentConfig) -> None:
        def master_key() -> Path:
            return home.path / Path(config().kms.master_key or home.master_key).expanduser()

        super().__init__(database, home.objects, KmsKeyStore(database, master_key))
        self.buckets = _RoutedBuckets(database, self.blobs, config)
        self._home = home
        self._config = config

    def is_remote(self, bucket: str) -> bool:
        settings = self._config().source_of(bucket)
        return settings is not None and not settings.folder

    def require_writable(self, bucket: str, operation: str = "PutObject") -> None:
        settings = self._config().source_of(bucket)
        if settings and not settings.writable:
            what = f"the folder {settings.folder}" if settings.folder else "upstream"
            never = settings.folder or holds_examples(bucket)
            fix = "" if never else ", or set writable = true for it in config.toml"
            raise Denied(
                f"Access Denied: the bucket {bucket} is {what}, and is read-only",
                fix=f"Write to another bucket{fix}.",
            )
        if settings and self._config.problem:  # the edit may have been meant to forbid this
            raise Denied(
                f"Access Denied: nothing is written upstream while the config is invalid. "
                f"{self._config.problem}"
            )
        if settings and operation not in _FORWARDED_OPERATIONS:
            raise UserError(f"trainshed doesn't pass {operation} on to the upstream of {bucket}.")
        if settings and operation == "CreateMultipartUpload":
            self.buckets.create(bucket, DEFAULT_REGION)  # its parts wait here

    def find(self, bucket: str, key: str) -> StoredObject | None:
        source = self._source(bucket)
        return source.find(key) if source else super().find(bucket, key)

    def open(self, bucket: str, key: str) -> tuple[StoredObject, BinaryIO]:
        if source := self._source(bucket):
            stored = self.head(bucket, key)
            return stored, source.open(stored)
        return super().open(bucket, key)

    def linkable(self, file: ObjectFile, progress: Progress = ignore_progress) -> str | None:
        """Returns the path of a file with the object's content, downloading it first if need be."""
        if file.etag is None:
            return super().linkable(file)
        source = self._source(file.bucket)
        stored = external_object(file.bucket, file.key, file.size, file.etag, _PLACEHOLDER_TIME)
        path = source.file(stored, progress) if source else None
        return str(path) if path else None

    def bytes_to_copy(self, files: Iterable[ObjectFile]) -> int:
        source_of = cache(self._source)
        total = 0
        for file in files:
            if file.etag is not None and isinstance(source := source_of(file.bucket), Folder):
                stored = external_object(
                    file.bucket, file.key, file.size, file.etag, _PLACEHOLDER_TIME
                )
                total += 0 if source.is_cached(stored) else file.size
        return total

    def confirm_unchanged(self, file: ObjectFile) -> None:
        if file.etag is not None:
            current = self.find(file.bucket, file.key)
            if current is None or current.etag != file.etag:
                raise changed_while_read(file.bucket, file.key)

    def files(self, bucket: str, prefix: str) -> Iterator[ObjectFile]:
        if self._source(bucket) is None:
            yield from super().files(bucket, prefix)
            return
        with suppress(NoSuchBucket):
            yield from map(as_file, self.scan(bucket, prefix))

    def find_files(self, bucket: str, keys: Sequence[str]) -> Iterator[ObjectFile]:
        if self._source(bucket) is None:
            yield from super().find_files(bucket, keys)
            return
        with suppress(NoSuchBucket):
            for key in keys:
                if found := self.find(bucket, key):
                    yield as_file(found)

    def browse(
        self, bucket: str, prefix: str, delimiter: str = "", after: str = ""
    ) -> Iterator[StoredObject | str]:
        if source := self._source(bucket):
            return source.browse(prefix, delimiter, after)
        return super().browse(bucket, prefix, delimiter, after)

    def put(
        self, bucket: str, key: str, blob: NewBlob, attributes: Attributes, **options: Any
    ) -> StoredObject:
        if not (remote := self._writable(bucket, key, options.get("precondition"))):
            return super().put(bucket, key, blob, attributes, **options)
        if attributes.tags:
            raise UserError(f"trainshed doesn't pass tags on to the upstream of {bucket}.")
        headers = {name: text for name, text in attributes.headers.items() if name != "SSEKMSKeyId"}
        if attributes.key_as_given:
            headers["SSEKMSKeyId"] = attributes.key_as_given
        with self._open_blob(self.blobs.path(blob.name), blob.size, attributes, key) as content:
            remote.put(key, content, replace(attributes, headers=headers))
        return external_object(
            bucket, key, blob.size, options["etag"], datetime.now(UTC), attributes
        )

    def complete(self, upload: Upload, parts: Sequence[Part], **options: Any) -> StoredObject:
        if self._source(upload.bucket) is None:
            return super().complete(upload, parts, **options)
        with self._join(upload, parts) as blob:
            stored = self.put(upload.bucket, upload.key, blob, upload.attributes, **options)
        self.uploads.abort(upload.id)
        return stored

    def adopt_together(
        self, bucket: str, files: Mapping[str, tuple[Path, Attributes]], removed: Collection[str]
    ) -> None:
        """Sends the changes to a real bucket one by one, since S3 has no transactions.

        New keys go first and deletes last, so the older checkpoint stays whole for longest.
        """
        if self._source(bucket) is None:
            return super().adopt_together(bucket, files, removed)
        for key in sorted(files, key=lambda key: self.find(bucket, key) is not None):
            self.adopt(bucket, key, *files[key])
        return self.delete_many(bucket, removed)

    def delete(self, bucket: str, key: str, precondition: Precondition | None = None) -> None:
        if remote := self._writable(bucket, key, precondition):
            remote.delete(key)
        else:
            super().delete(bucket, key, precondition)

    def delete_many(self, bucket: str, keys: Iterable[str]) -> None:
        if self._source(bucket) is None:
            return super().delete_many(bucket, keys)
        for key in keys:
            self.delete(bucket, key)
        return None

    def _writable(
        self, bucket: str, key: str, precondition: Precondition | None
    ) -> "RemoteBucket | None":
        """Checks that a write is allowed, and returns the real bucket, or None for a local one."""
        self.require_writable(bucket)
        if not (settings := self._config().source_of(bucket)):
            return None
        remote = self._remote(bucket, settings)
        if precondition:
            precondition(remote.find(key))
        return remote

    def _source(self, bucket: str) -> Source | None:
        """Returns the folder or real bucket behind a name, or None for a local bucket."""
        settings = self._config().source_of(bucket)
        if settings and settings.folder:
            return Folder(bucket, settings, self._home.external_bucket_cache)
        return self._remote(bucket, settings) if settings else None

    def _remote(self, bucket: str, settings: BucketSource) -> "RemoteBucket":
        from trainshed.external_buckets.s3 import RemoteBucket  # boto3 is slow to import

        address = read_address(self._home)
        return RemoteBucket(
            bucket, settings, self._home.external_bucket_cache, address.url if address else None
        )
