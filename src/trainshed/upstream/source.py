"""Where such a bucket's objects really are."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Protocol

from trainshed.model.errors import UserError
from trainshed.model.findings import Cause
from trainshed.store.object_types import Attributes, Progress, StoredObject, unwatched


class UpstreamFailed(UserError):
    pass


class Source(Protocol):
    def find(self, key: str) -> StoredObject | None: ...

    def browse(self, prefix: str, delimiter: str, after: str) -> Iterator[StoredObject | str]:
        """Objects and common prefixes, in key order."""

    def open(self, stored: StoredObject) -> BinaryIO: ...

    def file(self, stored: StoredObject, progress: Progress = unwatched) -> Path | None:
        """Gives a file on this machine that holds the whole content and will never change."""


def changed_while_read(bucket: str, key: str) -> UpstreamFailed:
    return UpstreamFailed(
        f"s3://{bucket}/{key} changed while it was being read",
        fix="Try again once nothing is writing to it.",
        cause=Cause.BAD_DATA,
    )


def described(
    bucket: str,
    key: str,
    size: int,
    etag: str,
    modified: datetime,
    attributes: Attributes | None = None,
) -> StoredObject:
    """It has no file in our store."""
    column = (attributes or Attributes()).to_column()
    return StoredObject(bucket, key, size, etag.strip('"'), modified, Path(), None, column)
