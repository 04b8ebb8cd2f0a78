"""Records of the named resources that aren't jobs, such as models, endpoints and experiments."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, field, json

from trainshed.store.database import Database
from trainshed.store.jobs import NameTaken


class NoSuchResource(Exception):
    """The resource doesn't exist. The arguments are its kind and its name."""


class Resource(Struct, kw_only=True):
    kind: str
    name: str
    arn: str
    region: str
    request: dict[str, Any]
    owner: str | None = None
    tags: dict[str, str] = {}
    created: float = field(default_factory=time.time)
    modified: float = field(default_factory=time.time)
    ended: float | None = None
    status: str = ""
    failure_reason: str | None = None
    state: dict[str, Any] = {}  # each kind keeps its own data here


class ResourceStore:
    """Reads and writes resources by kind and name."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, resource: Resource) -> None:
        with self._database.transaction() as db:
            row = (resource.kind, resource.name, json.encode(resource))
            if not db.execute(
                "INSERT OR IGNORE INTO resources (kind, name, record) VALUES (?, ?, ?)", row
            ).rowcount:
                raise NameTaken(resource.name)

    def find(self, kind: str, name: str) -> Resource | None:
        row = self._database.query_one(f"SELECT record {_NAMED}", (kind, name))
        return json.decode(row[0], type=Resource) if row else None

    def get(self, kind: str, name: str) -> Resource:
        if resource := self.find(kind, name):
            return resource
        raise NoSuchResource(kind, name)

    def all(self, kind: str, prefix: str = "") -> list[Resource]:
        """Lists the resources of one kind whose names start with `prefix`, newest first."""
        rows = self._database.query(
            "SELECT record FROM resources WHERE kind = ?1 AND substr(name, 1, length(?2)) = ?2"
            " ORDER BY id DESC",
            [kind, prefix],
        )
        return [json.decode(row[0], type=Resource) for row in rows]

    @contextmanager
    def edit(self, kind: str, name: str) -> Iterator[Resource]:
        """Yields a resource to change, then saves it if it has changed."""
        with self._database.transaction() as db:
            row = db.execute(f"SELECT record {_NAMED}", (kind, name)).fetchone()
            if row is None:
                raise NoSuchResource(kind, name)
            resource = json.decode(row[0], type=Resource)
            yield resource
            if json.encode(resource) != row[0]:
                resource.modified = time.time()
                db.execute(
                    "UPDATE resources SET record = ? WHERE kind = ? AND name = ?",
                    (json.encode(resource), kind, name),
                )

    def delete(self, kind: str, name: str) -> None:
        with self._database.transaction() as db:
            if not db.execute(f"DELETE {_NAMED}", (kind, name)).rowcount:
                raise NoSuchResource(kind, name)


_NAMED = "FROM resources WHERE kind = ? AND name = ?"
