"""Finds the jobs that match a query, in a time that hardly grows with their number."""

from dataclasses import dataclass
from typing import Literal

from trainshed.core.job import Job
from trainshed.core.spec import JobKind
from trainshed.store.database import Database
from trainshed.store.job_names import JobNames

FEW = 200
_COVERING_INDEX = "jobs INDEXED BY jobs_in_brief"

Position = tuple[str | int, int]


@dataclass(frozen=True)
class JobQuery:
    """Says which jobs to list, and in what order."""

    status: str | None = None
    kind: JobKind | None = None
    name_contains: str | None = None
    name_resembles: str | None = None  # contains it, in any letter case
    created_after: float | None = None
    created_before: float | None = None
    modified_after: float | None = None
    modified_before: float | None = None
    sort_by: Literal["created", "name", "status"] = "created"
    descending: bool = True

    def conditions(self) -> tuple[list[str], list[object]]:
        """Returns the SQL conditions for the filters that are set, and their parameters."""
        filters: dict[str, object] = {
            "status = ?": self.status,
            "+kind = ?": self.kind,  # the plus keeps SQLite from preferring the index on kind
            "instr(aws_name, ?)": self.name_contains,
            "instr(lower(name), lower(?))": self.name_resembles,
            **self.times(),
        }
        conditions = [condition for condition, value in filters.items() if value is not None]
        parameters = [value for value in filters.values() if value is not None]
        return conditions, parameters

    def times(self) -> dict[str, float | None]:
        """Maps each SQL condition on a time to its bound, which is None if it isn't set."""
        return {
            "created > ?": self.created_after,
            "created < ?": self.created_before,
            "modified > ?": self.modified_after,
            "modified < ?": self.modified_before,
        }

    def position(self, job: Job) -> Position:
        """Returns a job's place in the sort order, from which the next page starts.

        Unlike an offset, it stays valid while jobs are added and deleted.
        """
        keys: dict[str, str | int] = {"name": job.spec.name, "status": job.state.status}
        return keys.get(self.sort_by, job.id), job.id


class JobSearch:
    """Turns a `JobQuery` into SQL that uses the fastest index."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._names = JobNames(database)

    def page(self, query: JobQuery, limit: int, after: Position | None) -> tuple[str, list[object]]:
        """Returns the SQL that follows WHERE to select one page, and its parameters."""
        column = "id" if query.sort_by == "created" else query.sort_by
        direction, beyond = ("DESC", "<") if query.descending else ("ASC", ">")
        table = "jobs" if column != "id" or query.status else _COVERING_INDEX
        source, parameters = self._source(query, table)
        if after and column == "id":
            source = f"{source} AND id {beyond} ?"
            parameters = [*parameters, after[1]]
        elif after:
            source += f" AND ({column}, id) {beyond} (?, ?)"
            parameters += after
        order = f"ORDER BY {column} {direction}, id {direction}"
        return f"id IN (SELECT id FROM {source} {order} LIMIT ?) {order}", [*parameters, limit]

    def counts(self, query: JobQuery) -> dict[str, int]:
        """Counts the matching jobs by status."""
        source, parameters = self._source(
            query, _COVERING_INDEX if query.conditions()[0] else "jobs"
        )
        rows = self._database.query(f"SELECT status, count(*) FROM {source} GROUP BY 1", parameters)
        return {row[0]: row[1] for row in rows}

    def _source(self, query: JobQuery, table: str) -> tuple[str, list[object]]:
        """Returns the SQL that follows FROM, and its parameters.

        When many jobs match, scanning an index soon fills a page. When few do, it would read the
        whole index, so they are selected by id.
        """
        conditions, parameters = query.conditions()
        if (few := self._candidate_ids(query)) is not None:
            table = _COVERING_INDEX
            conditions.append(f"id IN ({', '.join(map(str, few))})")
        return f"{table} WHERE {' AND '.join(conditions) or 1}", parameters

    def _candidate_ids(self, query: JobQuery) -> list[int] | None:
        """Returns fewer than `FEW` ids that include every match, or None if no single condition
        narrows the search that far.
        """
        for part in filter(None, (query.name_contains, query.name_resembles)):
            if len(ids := self._names.containing(part, FEW)) < FEW:
                return ids
        for condition, value in {"kind = ?": query.kind, **query.times()}.items():
            if value is not None:
                sql = f"SELECT id FROM jobs WHERE {condition} LIMIT ?"
                if len(rows := self._database.query(sql, (value, FEW))) < FEW:
                    return [row[0] for row in rows]
        return None
