"""The interface that real buckets and folders share."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Protocol

from trainshed.core.errors import UserError
from trainshed.core.findings import Cause
from trainshed.store.objects.types import Attributes, Progress, StoredObject, ignore_progress


class ExternalBucketError(UserError):
    pass


class Source(Protocol):
    """Reads the objects of a bucket that is kept outside the data folder."""

    def find(self, key: str) -> StoredObject | None: ...

    def browse(self, prefix: str, delimiter: str, after: str) -> Iterator[StoredObject | str]:
        """Yields objects and common prefixes, in key order."""

    def open(self, stored: StoredObject) -> BinaryIO: ...

    def file(self, stored: StoredObject, progress: Progress = ignore_progress) -> Path | None:
        """Returns a local file with the whole content that will never change, if it can."""


def changed_while_read(bucket: str, key: str) -> ExternalBucketError:
    return ExternalBucketError(
        f"s3://{bucket}/{key} changed while it was being read",
        fix="Try again once nothing is writing to it.",
        cause=Cause.BAD_DATA,
    )


def external_object(
    bucket: str,
    key: str,
    size: int,
    etag: str,
    modified: datetime,
    attributes: Attributes | None = None,
) -> StoredObject:
    """Builds the `StoredObject` for an object that has no file in the local store."""
    column = (attributes or Attributes()).to_column()
    return StoredObject(bucket, key, size, etag.strip('"'), modified, Path(), None, column)
