"""How resources are linked to each other and to jobs, and the metrics logged to them."""

import sqlite3
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import json

from trainshed.core.resource_ref import ResourceRef
from trainshed.store.changes import Change, ChangeFeed
from trainshed.store.database import Database
from trainshed.store.metrics import WHOLE_JOB
from trainshed.store.resources import NoSuchResource, Resource


class Relation(StrEnum):
    MEMBER = "member"  # a trial of an experiment, or a component of a trial
    FEEDS = "feeds"  # from a job's component to its run
    LINEAGE = "lineage"


class Link(NamedTuple):
    relation: Relation
    source: ResourceRef
    target: ResourceRef
    created: float
    label: str | None = None


class Logged(NamedTuple):
    name: str
    at: float
    step: int | None
    value: float


class Summary(NamedTuple):
    name: str
    points: int
    least: float
    most: float
    mean: float
    squares: float | None  # of the distances from the mean; None if it overflowed
    last: float
    at: float


_ID = "(SELECT id FROM resources WHERE kind = ?1 AND name = ?2)"
_JOB = "(SELECT job FROM resources WHERE kind = ?1 AND name = ?2)"
# The points logged to a resource, and those that its job's metric definitions matched.
_POINTS = f"""
    SELECT name, at, step, value, rowid AS number FROM logged_points WHERE resource = {_ID}
    UNION ALL SELECT name, at, NULL, value, rowid FROM metric_points
        WHERE job = {_JOB} AND host = '{WHOLE_JOB}'
"""
_SUMMARIES = f"""
    SELECT name, count(*), min(value), max(value), mean, total((value - mean) * (value - mean)),
        last, max(at)
    FROM (
        SELECT name, at, value, avg(value) OVER series AS mean,
            last_value(value) OVER series AS last
        FROM ({_POINTS}) WINDOW series AS (
            PARTITION BY name ORDER BY at, number
            ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
        )
    ) GROUP BY name ORDER BY name
"""


class LineageStore:
    """Stores the links between resources, and the metrics logged to them.

    Deleting a resource deletes its links and points, and deleting a job deletes its resource.
    """

    def __init__(self, database: Database, changes: ChangeFeed) -> None:
        self._database = database
        self._changes = changes

    def link(self, link: Link) -> bool:
        """Adds a link, and returns whether it is new."""
        with self._database.transaction() as db:
            return _insert(db, link)

    def unlink(self, relation: Relation, source: ResourceRef, target: ResourceRef) -> bool:
        """Removes a link, and returns whether it existed."""
        with self._database.transaction() as db:
            return bool(
                db.execute(
                    "DELETE FROM links WHERE (relation, source_kind, source, target_kind, target)"
                    " = (?, ?, ?, ?, ?)",
                    (relation, *source, *target),
                ).rowcount
            )

    def links(
        self,
        relation: Relation,
        *,
        source: ResourceRef | None = None,
        target: ResourceRef | None = None,
    ) -> list[Link]:
        """Lists the links of one relation, oldest first."""
        ends = {"source": source, "target": target}
        conditions = [f" AND ({end}_kind, {end}) = (?, ?)" for end, ref in ends.items() if ref]
        rows = self._database.query(
            "SELECT source_kind, source, target_kind, target, created, label FROM links"
            f" WHERE relation = ?{''.join(conditions)} ORDER BY created",
            (relation, *(source or ()), *(target or ())),
        )
        return [
            Link(relation, ResourceRef(*row[:2]), ResourceRef(*row[2:4]), *row[4:]) for row in rows
        ]

    def last_adopted(self) -> int:
        """Returns the id of the newest job whose resources have been created."""
        return int(self._database.query("SELECT job FROM last_adopted")[0][0])

    def add(
        self,
        resources: Sequence[tuple[Resource, int | None]],
        links: Iterable[Link],
        adopted: int = 0,
    ) -> None:
        """Adds resources and links in one transaction, skipping those that exist.

        A resource that is paired with a job's id is deleted with that job. `adopted` advances
        `last_adopted`.
        """
        with self._database.transaction() as db:
            db.executemany(
                "INSERT OR IGNORE INTO resources (kind, name, record, job) SELECT ?1, ?2, ?3, ?4"
                " WHERE ?4 IS NULL OR EXISTS (SELECT 1 FROM jobs WHERE id = ?4)",
                [(each.kind, each.name, json.encode(each), job) for each, job in resources],
            )
            for link in links:
                _insert(db, link)
            db.execute("UPDATE last_adopted SET job = max(job, ?)", (adopted,))
        for resource, _ in resources:
            self._changes.publish(Change(resource.ref, resource.parent))

    def log(self, owner: ResourceRef, points: Iterable[Logged]) -> None:
        with self._database.transaction() as db:
            (resource,) = db.execute(f"SELECT {_ID}", owner).fetchone()
            if resource is None:
                raise NoSuchResource(*owner)
            db.executemany(
                "INSERT INTO logged_points VALUES (?, ?, ?, ?, ?)",
                [(resource, *point) for point in points],
            )

    def points(self, owner: ResourceRef, name: str) -> list[Logged]:
        sql = f"SELECT name, at, step, value FROM ({_POINTS}) WHERE name = ?3 ORDER BY at, number"
        return [Logged(*row) for row in self._database.query(sql, (*owner, name))]

    def summaries(self, owner: ResourceRef) -> list[Summary]:
        return [Summary(*row) for row in self._database.query(_SUMMARIES, owner)]


def _insert(db: sqlite3.Connection, link: Link) -> bool:
    """Inserts a link, and returns whether it did. It does nothing if either end is missing."""
    return bool(
        db.execute(
            "INSERT OR IGNORE INTO links SELECT ?, a.kind, a.name, b.kind, b.name, ?, ?"
            " FROM resources a, resources b WHERE (a.kind, a.name, b.kind, b.name) = (?, ?, ?, ?)",
            (link.relation, link.created, link.label, *link.source, *link.target),
        ).rowcount
    )
