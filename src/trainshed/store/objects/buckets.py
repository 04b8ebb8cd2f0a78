"""The buckets of the object store."""

import json
import sqlite3
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from trainshed.store.database import Database
from trainshed.store.objects.blobs import Blobs
from trainshed.store.objects.types import BucketNotEmpty, NoSuchBucket


@dataclass(frozen=True)
class Bucket:
    name: str
    region: str
    created: datetime
    tags: dict[str, str]


class Buckets:
    """Creates, finds and deletes buckets."""

    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def create(self, name: str, region: str, tags: dict[str, str] | None = None) -> bool:
        """Creates a bucket. Returns False, and changes nothing, if it already exists."""
        with self._database.transaction() as db:
            row = (name, region, time.time(), json.dumps(tags or {}))
            return db.execute("INSERT OR IGNORE INTO buckets VALUES (?, ?, ?, ?)", row).rowcount > 0

    def exists(self, name: str) -> bool:
        return self._database.query_one("SELECT 1 FROM buckets WHERE name = ?", [name]) is not None

    def get(self, name: str) -> Bucket:
        row = self._database.query_one("SELECT * FROM buckets WHERE name = ?", [name])
        if row is None:
            raise NoSuchBucket(name)
        return _bucket(row)

    def all(self) -> list[Bucket]:
        return [_bucket(row) for row in self._database.query("SELECT * FROM buckets ORDER BY name")]

    def set_tags(self, name: str, tags: dict[str, str]) -> None:
        with self._database.transaction() as db:
            require_bucket(db, name)
            db.execute("UPDATE buckets SET tags = ? WHERE name = ?", (json.dumps(tags), name))

    def delete(self, name: str) -> None:
        """Deletes an empty bucket, together with its unfinished uploads, as AWS does."""
        with self._database.transaction() as db:
            require_bucket(db, name)
            if db.execute("SELECT 1 FROM objects WHERE bucket = ? LIMIT 1", [name]).fetchone():
                raise BucketNotEmpty(name)
            parts = db.execute(
                "SELECT blob FROM upload_parts JOIN uploads ON id = upload WHERE bucket = ?", [name]
            ).fetchall()
            db.execute("DELETE FROM uploads WHERE bucket = ?", [name])
            db.execute("DELETE FROM buckets WHERE name = ?", [name])
        self._blobs.remove(row["blob"] for row in parts)


def require_bucket(db: sqlite3.Connection, name: str) -> None:
    if not db.execute("SELECT 1 FROM buckets WHERE name = ?", [name]).fetchone():
        raise NoSuchBucket(name)


def _bucket(row: sqlite3.Row) -> Bucket:
    created = datetime.fromtimestamp(row["created"], UTC)
    return Bucket(row["name"], row["region"], created, json.loads(row["tags"]))
