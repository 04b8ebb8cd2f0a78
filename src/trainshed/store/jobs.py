"""Stores job records and their tags."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, json

from trainshed.core.job import Credentials, Job, JobState, LogStreamName, Status
from trainshed.core.resource_ref import ResourceRef
from trainshed.core.spec import JobKind, JobSpec
from trainshed.store.changes import JOB, Change, ChangeFeed
from trainshed.store.database import Database
from trainshed.store.job_search import JobQuery, JobSearch, Position
from trainshed.store.logs import Appended
from trainshed.store.metrics import MetricStore, Point

MAX_TAGS = 50
SCAN_PAGE = 32


class NameTaken(Exception):
    """A job or a resource of this kind has the name already. The argument is the name."""


class NoSuchJob(Exception):
    """The job doesn't exist. The argument is its id or its row's number."""


class TooManyTags(Exception):
    """A job or a resource would have more than `MAX_TAGS` tags."""


class _Parentage(Struct):
    """The part of a stored JobSpec that a change carries."""

    parent: ResourceRef | None = None


class JobStore:
    """Reads and writes job records and their tags, and publishes each change to a record."""

    def __init__(self, database: Database, changes: ChangeFeed | None = None) -> None:
        self._database = database
        self._changes = changes or ChangeFeed()
        self._search = JobSearch(database)

    def add(
        self,
        spec: JobSpec,
        request: dict[str, Any],
        keys: Credentials,
        state: JobState,
        tags: Mapping[str, str],
        log_streams: Callable[[Job], Mapping[str, LogStreamName]] = lambda job: {},
    ) -> Job:
        """Stores a new job with its tags and log streams, in one transaction.

        `log_streams` names each host's stream once the job has its number. Raises NameTaken if the
        name is in use.
        """
        with self._database.transaction() as transaction:
            added = transaction.execute(
                "INSERT INTO jobs (name, kind, aws_name, access_key, secret_key, status, created,"
                " modified, state, spec, request) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (name) DO NOTHING",
                (
                    *(spec.name, spec.kind, spec.aws_name, keys.access_key, keys.secret_key),
                    *(state.status, state.created, state.modified),
                    *map(json.encode, (state, spec, request)),
                ),
            )
            if not added.rowcount or added.lastrowid is None:
                raise NameTaken(spec.aws_name)
            job = Job(added.lastrowid, spec, request, keys, state)
            change = _change_to(transaction, job.id)
            _put_tags(transaction, job.id, tags)
            # SDK v3 prints nothing until every host has its stream.
            transaction.executemany(
                "INSERT INTO log_streams (job, log_group, name, created_ms) VALUES (?, ?, ?, ?)",
                [
                    (job.id, group, stream, int(state.created * 1000))
                    for group, stream in log_streams(job).values()
                ],
            )
        self._changes.publish(change)
        return job

    @contextmanager
    def edit(
        self, job_id: int, *, logs: Iterable[Appended] = (), points: Iterable[Point] = ()
    ) -> Iterator[JobState]:
        """Yields a job's state to change, then commits it with the given log lines and metrics."""
        with self._database.transaction() as transaction:
            row = transaction.execute("SELECT state FROM jobs WHERE id = ?", (job_id,)).fetchone()
            if row is None:
                raise NoSuchJob(job_id)
            state = json.decode(row["state"], type=JobState)
            yield state
            transaction.execute(
                "UPDATE jobs SET status = ?, modified = ?, pool_until = ?, state = ? WHERE id = ?",
                (state.status, state.modified, _pool_until(state), json.encode(state), job_id),
            )
            for appended in logs:
                appended.index(transaction)
            MetricStore.add(transaction, job_id, points)
            change = _change_to(transaction, job_id)
        self._changes.publish(change)

    def replace_keys(self, job_id: int, keys: Credentials) -> None:
        with self._database.transaction() as transaction:
            transaction.execute(
                "UPDATE jobs SET access_key = ?, secret_key = ? WHERE id = ?",
                (keys.access_key, keys.secret_key, job_id),
            )

    def get(self, name: str) -> Job:
        return self._one("name", name)

    def exists(self, name: str) -> bool:
        return self._database.query_one("SELECT 1 FROM jobs WHERE name = ?", [name]) is not None

    def by_id(self, job_id: int) -> Job:
        return self._one("id", job_id)

    def running_with_key(self, access_key: str) -> Job | None:
        """Returns the unfinished job that has this access key, if there is one."""
        found = self._select("access_key = ?", [access_key])
        return next((job for job in found if not job.state.status.ended), None)

    def unfinished(self) -> list[Job]:
        return self._select("status IN (?, ?) ORDER BY id", [Status.IN_PROGRESS, Status.STOPPING])

    def newer_than(self, job_id: int, limit: int) -> list[Job]:
        return self._select("id > ? ORDER BY id LIMIT ?", [job_id, limit])

    def with_warm_pool(self) -> list[Job]:
        """Lists the jobs whose warm pool is still available, the last to expire first."""
        return self._select("pool_until > ? ORDER BY pool_until DESC", [time.time()])

    def scan(self, query: JobQuery, after: Position | None = None) -> Iterator[Job]:
        """Yields the matching jobs in the query's order, reading a page at a time."""
        while page := self._select(*self._search.page(query, SCAN_PAGE, after)):
            yield from page
            after = query.position(page[-1])

    def counts(self, query: JobQuery) -> dict[str, int]:
        """Counts the matching jobs by status."""
        return self._search.counts(query)

    def names(self, prefix: str, limit: int) -> list[str]:
        """Lists the job names that start with `prefix`, newest first."""
        source = "jobs WHERE name BETWEEN ?1 AND ?1 || char(1114111)" if prefix else "jobs"
        sql = f"SELECT name FROM {source} ORDER BY id DESC LIMIT ?2"
        return [row[0] for row in self._database.query(sql, (prefix, limit))]

    def named(self, aws_name: str) -> dict[JobKind, str]:
        """Maps each kind that has jobs of this name to the id of its newest, newest first."""
        sql = "SELECT kind, name FROM jobs WHERE aws_name = ? ORDER BY id DESC"
        newest: dict[JobKind, str] = {}
        for kind, name in self._database.query(sql, [aws_name]):
            newest.setdefault(JobKind(kind), name)
        return newest

    def starting_with(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        """Lists the id and the name of each job whose id starts with `prefix`, newest first."""
        sql = "SELECT name, aws_name FROM jobs WHERE name BETWEEN ?1 AND ?1 || char(1114111)"
        rows = self._database.query(f"{sql} ORDER BY id DESC LIMIT ?2", (prefix, limit))
        return [(name, aws_name) for name, aws_name in rows]

    def delete(self, job_id: int) -> None:
        with self._database.transaction() as transaction:
            change = _change_to(transaction, job_id)
            transaction.execute("DELETE FROM jobs WHERE id = ?", (job_id,))
        self._changes.publish(change)

    def tags(self, job_id: int) -> dict[str, str]:
        rows = self._database.query("SELECT key, value FROM job_tags WHERE job = ?", (job_id,))
        return {row["key"]: row["value"] for row in rows}

    def add_tags(self, job_id: int, tags: Mapping[str, str]) -> None:
        with self._database.transaction() as transaction:
            _put_tags(transaction, job_id, tags)

    def delete_tags(self, job_id: int, keys: Iterable[str]) -> None:
        with self._database.transaction() as transaction:
            transaction.executemany(
                "DELETE FROM job_tags WHERE job = ? AND key = ?", [(job_id, key) for key in keys]
            )

    def _one(self, column: str, value: str | int) -> Job:
        found = self._select(f"{column} = ?", [value])
        if not found:
            raise NoSuchJob(value)
        return found[0]

    def _select(self, condition: str, parameters: Sequence[object]) -> list[Job]:
        return [
            Job(
                row["id"],
                json.decode(row["spec"], type=JobSpec),
                json.decode(row["request"]),
                Credentials(row["access_key"], row["secret_key"]),
                json.decode(row["state"], type=JobState),
            )
            for row in self._database.query(f"SELECT * FROM jobs WHERE {condition}", parameters)
        ]


def _change_to(transaction: sqlite3.Connection, job_id: int) -> Change:
    row = transaction.execute("SELECT name, spec FROM jobs WHERE id = ?", (job_id,)).fetchone()
    if row is None:
        raise NoSuchJob(job_id)
    job = json.decode(row["spec"], type=_Parentage)
    return Change(ResourceRef(JOB, row["name"]), job.parent)


def _pool_until(state: JobState) -> float | None:
    return state.warm_pool.available_until if state.warm_pool else None


def _put_tags(transaction: sqlite3.Connection, job_id: int, tags: Mapping[str, str]) -> None:
    """Adds or replaces tags. Raises TooManyTags if the job then has more than `MAX_TAGS`."""
    transaction.executemany(
        "INSERT OR REPLACE INTO job_tags VALUES (?, ?, ?)",
        [(job_id, key, value) for key, value in tags.items()],
    )
    counted = transaction.execute("SELECT count(*) FROM job_tags WHERE job = ?", (job_id,))
    if counted.fetchone()[0] > MAX_TAGS:
        raise TooManyTags
