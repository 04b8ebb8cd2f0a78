"""The values and errors of the object store."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Self

from msgspec import Struct

# Sorts after every key with a given prefix when added to it, since UTF-8 never has this byte.
AFTER_PREFIX = b"\xff"

Progress = Callable[[int], None]  # called with each block's size; it may raise to cancel


def ignore_progress(size: int) -> None:
    """Ignores progress. It is the default `Progress` callback."""


class NoSuchBucket(Exception):
    """The bucket doesn't exist. The argument is its name."""


class NoSuchKey(Exception):
    """The object doesn't exist. The argument is its key."""


class NoSuchUpload(Exception):
    """The multipart upload doesn't exist. The argument is its id."""


class BucketNotEmpty(Exception):
    """The bucket can't be deleted while it has objects. The argument is its name."""


@dataclass(frozen=True, slots=True)
class Checksum:
    """An object's or a part's checksum, as S3 reports it."""

    algorithm: str
    value: str  # base64; one made from the checksums of N parts ends in "-N"

    @property
    def composite(self) -> bool:
        return "-" in self.value


def checksum_to_column(checksum: Checksum | None) -> str | None:
    return f"{checksum.algorithm}:{checksum.value}" if checksum else None


def checksum_from_column(text: str | None) -> Checksum | None:
    return Checksum(*text.split(":")) if text else None


@dataclass(frozen=True, slots=True)
class Attributes:
    """What a client says about an object. The store acts only on its KMS key."""

    headers: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    # The KMS key as the client named it. A real bucket knows that name, and not our ARN.
    key_as_given: str | None = None

    @property
    def kms_key(self) -> str | None:
        """Returns the ARN of the key that the object's file is encrypted with, if any."""
        return self.headers.get("SSEKMSKeyId")

    def to_column(self) -> str:
        column = {"headers": self.headers, "metadata": self.metadata, "tags": self.tags}
        given = {"key_as_given": self.key_as_given} if self.key_as_given else {}
        return json.dumps(column | given)

    @classmethod
    def from_column(cls, text: str) -> Self:
        return cls(**json.loads(text))


@dataclass(frozen=True, slots=True)
class StoredObject:
    """Describes one object. Its path is empty if it is in a real bucket or a user's folder."""

    bucket: str
    key: str
    size: int
    etag: str  # without quotes
    modified: datetime
    path: Path  # immutable, mode 0644; gone once the object is replaced or deleted
    checksum: Checksum | None
    attributes_column: str = field(repr=False)  # most listings never need it decoded

    @property
    def attributes(self) -> Attributes:
        return Attributes.from_column(self.attributes_column)


class ObjectFile(Struct, frozen=True, gc=False):
    """Holds just what is needed to link an object into a job, as a channel may have very many."""

    bucket: str
    key: str
    size: int
    path: str
    kms_key: str | None = None
    etag: str | None = None  # instead of a path, when it is in another store
    whole: bool = True  # False: only its first `size` bytes are wanted


@dataclass(frozen=True, slots=True)
class Extent:
    """One of the parts that an object was assembled from."""

    number: int
    size: int
    checksum: Checksum | None


@dataclass(frozen=True, slots=True)
class PartLayout:
    upload_id: str
    parts: list[Extent]
