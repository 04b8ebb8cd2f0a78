"""IAM roles and policies. A role that isn't stored is taken to exist, and may do anything."""

import json
import sqlite3
import time
from dataclasses import dataclass

from trainshed.store.database import Database

TRUSTS_SAGEMAKER = json.dumps(
    {
        "Version": "2012-10-17",
        "Statement": [
            {
                "Effect": "Allow",
                "Principal": {"Service": "sagemaker.amazonaws.com"},
                "Action": "sts:AssumeRole",
            }
        ],
    }
)


@dataclass(frozen=True)
class Role:
    name: str
    path: str = "/"
    trust_policy: str = TRUSTS_SAGEMAKER
    description: str | None = None
    created: float = 1_577_836_800
    restricted: bool = False


@dataclass(frozen=True)
class ManagedPolicy:
    arn: str
    document: str
    created: float


class RoleStore:
    """Stores roles, their inline policies and managed policies."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, name: str) -> Role | None:
        row = self._database.query_one("SELECT * FROM roles WHERE name = ?", [name])
        return Role(*row) if row else None

    def all(self) -> list[Role]:
        return [Role(*row) for row in self._database.query("SELECT * FROM roles ORDER BY name")]

    def create(self, role: Role) -> bool:
        """Creates a role. Returns False, and changes nothing, if it already exists."""
        with self._database.transaction() as db:
            return _insert(db, role)

    def delete(self, name: str) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM roles WHERE name = ?", [name])

    def inline(self, role: str) -> dict[str, str]:
        """Maps the name of each of a role's inline policies to its document."""
        query = "SELECT name, document FROM inline_policies WHERE role = ? ORDER BY name"
        return {row["name"]: row["document"] for row in self._database.query(query, [role])}

    def put_inline(self, role: str, name: str, document: str) -> None:
        with self._database.transaction() as db:
            _restrict(db, role)
            db.execute("REPLACE INTO inline_policies VALUES (?, ?, ?)", (role, name, document))

    def delete_inline(self, role: str, name: str) -> bool:
        return self._changes("DELETE FROM inline_policies WHERE role = ? AND name = ?", role, name)

    def attached(self, role: str) -> list[str]:
        """Lists the ARNs of the managed policies that are attached to a role."""
        query = "SELECT arn FROM attached_policies WHERE role = ? ORDER BY arn"
        return [row["arn"] for row in self._database.query(query, [role])]

    def attach(self, role: str, arn: str) -> None:
        with self._database.transaction() as db:
            _restrict(db, role)
            db.execute("REPLACE INTO attached_policies VALUES (?, ?)", (role, arn))

    def detach(self, role: str, arn: str) -> bool:
        return self._changes("DELETE FROM attached_policies WHERE role = ? AND arn = ?", role, arn)

    def attachment_count(self, arn: str) -> int:
        return len(self._database.query("SELECT 1 FROM attached_policies WHERE arn = ?", [arn]))

    def policies(self) -> dict[str, ManagedPolicy]:
        rows = self._database.query("SELECT * FROM managed_policies ORDER BY arn")
        return {row["arn"]: ManagedPolicy(*row) for row in rows}

    def create_policy(self, arn: str, document: str) -> bool:
        insert = "INSERT OR IGNORE INTO managed_policies VALUES (?, ?, ?)"
        return self._changes(insert, arn, document, time.time())

    def delete_policy(self, arn: str) -> bool:
        return self._changes("DELETE FROM managed_policies WHERE arn = ?", arn)

    def _changes(self, sql: str, *parameters: object) -> bool:
        """Runs one statement, and returns whether it changed any row."""
        with self._database.transaction() as db:
            return db.execute(sql, parameters).rowcount > 0


def _insert(db: sqlite3.Connection, role: Role) -> bool:
    row = (role.name, role.path, role.trust_policy, role.description, role.created)
    return db.execute("INSERT OR IGNORE INTO roles VALUES (?, ?, ?, ?, ?, 0)", row).rowcount > 0


def _restrict(db: sqlite3.Connection, name: str) -> None:
    """Marks a role as limited to what its policies allow, creating the role if need be."""
    _insert(db, Role(name, created=time.time()))
    db.execute("UPDATE roles SET restricted = 1 WHERE name = ?", [name])
