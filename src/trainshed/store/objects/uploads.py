"""Multipart uploads that have not been completed yet."""

import secrets
import sqlite3
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from trainshed.store.database import Database
from trainshed.store.objects.blobs import Blobs, NewBlob
from trainshed.store.objects.buckets import require_bucket
from trainshed.store.objects.types import (
    AFTER_PREFIX,
    Attributes,
    Checksum,
    NoSuchUpload,
    checksum_from_column,
    checksum_to_column,
)


@dataclass(frozen=True)
class Upload:
    id: str  # ids sort in the order that uploads were started
    bucket: str
    key: str
    started: datetime
    checksum_algorithm: str | None
    composite: bool  # whether the object's checksum is of its parts' checksums, or of its content
    attributes: Attributes


@dataclass(frozen=True)
class Part:
    number: int
    size: int
    etag: str
    modified: datetime
    checksum: Checksum | None
    path: Path


class Uploads:
    """Stores multipart uploads and their parts until they are completed or aborted."""

    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def start(
        self,
        bucket: str,
        key: str,
        attributes: Attributes,
        checksum_algorithm: str | None = None,
        composite: bool = False,
    ) -> Upload:
        upload_id = f"{time.time_ns():016x}{secrets.token_hex(16)}"
        row = (upload_id, bucket, key.encode(), time.time(), checksum_algorithm, composite)
        with self._database.transaction() as db:
            require_bucket(db, bucket)
            db.execute(
                "INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, attributes.to_column())
            )
        return self.get(bucket, key, upload_id)

    def get(self, bucket: str, key: str, upload_id: str) -> Upload:
        row = self._database.query_one(
            "SELECT * FROM uploads WHERE id = ? AND bucket = ? AND key = ?",
            (upload_id, bucket, key.encode()),
        )
        if row is None:
            raise NoSuchUpload(upload_id)
        return _upload(row)

    def under(self, bucket: str, prefix: str) -> list[Upload]:
        """Lists the uploads whose keys start with `prefix`, by key and then by start time."""
        rows = self._database.query(
            "SELECT * FROM uploads WHERE bucket = ? AND key >= ? AND key < ? ORDER BY key, id",
            (bucket, prefix.encode(), prefix.encode() + AFTER_PREFIX),
        )
        return [_upload(row) for row in rows]

    def put_part(
        self, upload: Upload, number: int, blob: NewBlob, checksum: Checksum | None
    ) -> Part:
        now = time.time()
        with self._database.transaction() as db:
            _require_upload(db, upload.id)
            replaced = db.execute(
                "SELECT blob FROM upload_parts WHERE upload = ? AND number = ?", (upload.id, number)
            ).fetchall()
            db.execute(
                "REPLACE INTO upload_parts VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    upload.id,
                    number,
                    blob.name,
                    blob.size,
                    blob.md5,
                    now,
                    checksum_to_column(checksum),
                ),
            )
        blob.claimed = True
        self._blobs.remove(row["blob"] for row in replaced)
        modified = datetime.fromtimestamp(now, UTC)
        return Part(number, blob.size, blob.md5, modified, checksum, self._blobs.path(blob.name))

    def parts(self, upload: Upload) -> list[Part]:
        rows = self._database.query(
            "SELECT * FROM upload_parts WHERE upload = ? ORDER BY number", [upload.id]
        )
        return [
            Part(
                row["number"],
                row["size"],
                row["etag"],
                datetime.fromtimestamp(row["modified"], UTC),
                checksum_from_column(row["checksum"]),
                self._blobs.path(row["blob"]),
            )
            for row in rows
        ]

    def abort(self, upload_id: str) -> None:
        with self._database.transaction() as db:
            parts = end_upload(db, upload_id)
        self._blobs.remove(parts)

    def expire(self, idle_since: float, dry_run: bool) -> int:
        """Aborts the uploads with no new part since `idle_since`, and returns their total size."""
        rows = self._database.query(
            "SELECT id, coalesce(sum(size), 0) AS size FROM uploads "
            "LEFT JOIN upload_parts ON upload = id "
            "GROUP BY id HAVING coalesce(max(modified), started) < ?",
            [idle_since],
        )
        freed = 0
        for row in rows:
            try:
                if not dry_run:
                    self.abort(row["id"])
            except NoSuchUpload:
                continue
            freed += row["size"]
        return freed


def end_upload(db: sqlite3.Connection, upload_id: str) -> list[str]:
    """Deletes an upload's rows, and returns its parts' blobs to remove after the commit."""
    _require_upload(db, upload_id)
    parts = db.execute("SELECT blob FROM upload_parts WHERE upload = ?", [upload_id]).fetchall()
    db.execute("DELETE FROM uploads WHERE id = ?", [upload_id])
    return [row["blob"] for row in parts]


def _require_upload(db: sqlite3.Connection, upload_id: str) -> None:
    if not db.execute("SELECT 1 FROM uploads WHERE id = ?", [upload_id]).fetchone():
        raise NoSuchUpload(upload_id)


def _upload(row: sqlite3.Row) -> Upload:
    return Upload(
        row["id"],
        row["bucket"],
        row["key"].decode(),
        datetime.fromtimestamp(row["started"], UTC),
        row["checksum_algorithm"],
        bool(row["composite"]),
        Attributes.from_column(row["attributes"]),
    )
