"""KMS keys. Their material is kept encrypted with the master key, which is a file."""

import sqlite3
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from trainshed.core.account import ACCOUNT_ID
from trainshed.core.errors import UserError
from trainshed.core.findings import Cause
from trainshed.store.database import Database
from trainshed.store.objects import encryption
from trainshed.util.files import write_atomically

S3_KEY = "alias/aws/s3"  # for requests that name none; it needs no permission


class KeyDisabled(UserError):
    pass


class MasterKeyUnusable(UserError):
    pass


@dataclass(frozen=True)
class Key:
    id: str
    arn: str
    description: str
    created: datetime
    enabled: bool


class KmsKeyStore:
    """Stores KMS keys and their aliases."""

    def __init__(self, database: Database, master_path: Callable[[], Path]) -> None:
        self._database = database
        self._master_path = master_path
        self._creating = threading.RLock()

    def find(self, reference: str) -> Key | None:
        """Looks a key up by its id or alias, or by the ARN of either."""
        name = _short_name(reference)
        row = self._database.query_one(
            "SELECT * FROM kms_keys WHERE id IN (?, (SELECT key FROM kms_aliases WHERE name = ?))",
            (name, name),
        )
        return _key(row) if row else None

    def provide(self, reference: str, region: str) -> Key:
        """Returns a key, creating it if it is unknown so that settings written for AWS work."""
        with self._creating:
            if key := self.find(reference):
                return key
            name = _short_name(reference)
            if not name.startswith("alias/"):
                return self.create(region, "", name, reference if name != reference else None)
            key = self.create(region, f"Made for {name}")
            self.set_alias(name, key)
            return key

    def create(
        self, region: str, description: str, key_id: str | None = None, arn: str | None = None
    ) -> Key:
        key_id = key_id or str(uuid.uuid4())
        arn = arn or f"arn:aws:kms:{region}:{ACCOUNT_ID}:key/{key_id}"
        with self._creating:
            material = encryption.encrypt(self._master(), key_id, encryption.new_key())
            with self._database.transaction() as db:
                row = (key_id, arn, description, time.time(), material)
                db.execute("INSERT INTO kms_keys VALUES (?, ?, ?, ?, 1, ?)", row)
        return self.provide(key_id, region)

    def all(self) -> list[Key]:
        return [_key(row) for row in self._database.query("SELECT * FROM kms_keys ORDER BY id")]

    def set_enabled(self, key: Key, enabled: bool) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE kms_keys SET enabled = ? WHERE id = ?", (enabled, key.id))

    def aliases(self) -> dict[str, str]:
        """Maps each alias to its key's id."""
        rows = self._database.query("SELECT name, key FROM kms_aliases ORDER BY name")
        return {row["name"]: row["key"] for row in rows}

    def set_alias(self, name: str, key: Key | None) -> None:
        """Points an alias at a key, or deletes the alias if `key` is None."""
        with self._database.transaction() as db:
            db.execute("DELETE FROM kms_aliases WHERE name = ?", [name])
            if key:
                db.execute("INSERT INTO kms_aliases VALUES (?, ?)", (name, key.id))

    def needs_permission(self, arn: str) -> bool:
        """Says whether a role needs permission to use a key, as it does for all but S3's own."""
        own = self.find(S3_KEY)
        return own is None or own.arn != arn

    def material(self, arn: str) -> bytes:
        """Returns a key's secret bytes. Raises KeyDisabled if it is disabled or unknown."""
        row = self._database.query_one("SELECT * FROM kms_keys WHERE id = ?", [_short_name(arn)])
        if row is None or not row["enabled"]:
            raise KeyDisabled(
                f"The KMS key {arn} is disabled",
                fix=f"Enable it: trainshed run -- aws kms enable-key --key-id {_short_name(arn)}",
                cause=Cause.ACCESS_DENIED,
            )
        return self._decrypt_material(self._master(), row)

    def _master(self) -> bytes:
        """Reads and checks the master key, creating it if there are no KMS keys yet."""
        path = self._master_path()
        any_key = self._database.query_one("SELECT * FROM kms_keys LIMIT 1")
        try:
            if any_key is None and not path.exists():
                write_atomically(path, encryption.new_key().hex().encode() + b"\n")
            master = bytes.fromhex(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "it isn't hexadecimal"
            raise self._unusable(f"can't be read: {cause}") from None
        if len(master) != encryption.KEY_BYTES:
            raise self._unusable(f"must be {2 * encryption.KEY_BYTES} hexadecimal digits")
        # Check it against a stored key, or old and new keys could get different master keys.
        if any_key:
            self._decrypt_material(master, any_key)
        return master

    def _decrypt_material(self, master: bytes, row: sqlite3.Row) -> bytes:
        material = encryption.decrypt(master, row["id"], row["material"])
        if material is None:
            raise self._unusable("isn't the one that this home's KMS keys were made with")
        return material

    def _unusable(self, problem: str) -> MasterKeyUnusable:
        return MasterKeyUnusable(
            f"The master key {self._master_path()} {problem}",
            fix="Put the right file there, or name it with master_key under [kms] in config.toml.",
            cause=Cause.ACCESS_DENIED,
            only_here=True,
        )


def _short_name(reference: str) -> str:
    """Returns the key id or alias in an ARN. Any other reference is returned as it is."""
    is_arn = reference.startswith("arn:") and reference.count(":") >= 5
    return reference.split(":", 5)[5].removeprefix("key/") if is_arn else reference


def _key(row: sqlite3.Row) -> Key:
    created = datetime.fromtimestamp(row["created"], UTC)
    return Key(row["id"], row["arn"], row["description"], created, bool(row["enabled"]))
