"""Where such a bucket's objects really are."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Protocol

from trainshed.model.errors import UserError
from trainshed.store.object_types import Attributes, Progress, StoredObject, unwatched


class UpstreamFailed(UserError):
    pass


class Source(Protocol):
    def find(self, key: str) -> StoredObject | None: ...

    def browse(self, prefix: str, delimiter: str, after: str) -> Iterator[StoredObject | str]:
        """Objects and common prefixes, in key order."""

    def open(self, stored: StoredObject) -> BinaryIO: ...

    def file(self, stored: StoredObject, progress: Progress = unwatched) -> Path:
        """With its whole content, on this machine."""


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
