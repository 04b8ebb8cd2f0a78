"""Which jobs match a query, in a time that hardly grows with their number."""

from dataclasses import dataclass
from typing import Literal

from trainshed.model.job import Job
from trainshed.model.spec import Kind
from trainshed.store.database import Database
from trainshed.store.job_names import JobNames

FEW = 200
_BRIEF = "jobs INDEXED BY jobs_in_brief"

Position = tuple[str | int, int]


@dataclass(frozen=True)
class JobQuery:
    status: str | None = None
    kind: Kind | None = None
    name_contains: str | None = None
    name_resembles: str | None = None  # contains it, in any letter case
    created_after: float | None = None
    created_before: float | None = None
    modified_after: float | None = None
    modified_before: float | None = None
    sort_by: Literal["created", "name", "status"] = "created"
    descending: bool = True

    def conditions(self) -> tuple[list[str], list[object]]:
        filters: dict[str, object] = {
            "status = ?": self.status,
            "instr(name, '.') = ?": 0 if self.kind is Kind.TRAINING else None,
            "instr(name, '.' || ?)": None if self.kind is Kind.TRAINING else self.kind,
            "instr(substr(name, 1, instr(name || '.', '.') - 1), ?)": self.name_contains,
            "instr(lower(name), lower(?))": self.name_resembles,
            **self.times(),
        }
        conditions = [condition for condition, value in filters.items() if value is not None]
        parameters = [value for value in filters.values() if value is not None]
        return conditions, parameters

    def times(self) -> dict[str, float | None]:
        return {
            "created > ?": self.created_after,
            "created < ?": self.created_before,
            "modified > ?": self.modified_after,
            "modified < ?": self.modified_before,
        }

    def position(self, job: Job) -> Position:
        """Where a page ends. Unlike an offset, it stays true while jobs come and go."""
        keys: dict[str, str | int] = {"name": job.spec.name, "status": job.state.status}
        return keys.get(self.sort_by, job.id), job.id


class JobSearch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._names = JobNames(database)

    def page(self, query: JobQuery, limit: int, after: Position | None) -> tuple[str, list[object]]:
        """What follows WHERE, and its parameters."""
        column = "id" if query.sort_by == "created" else query.sort_by
        direction, beyond = ("DESC", "<") if query.descending else ("ASC", ">")
        walked = "jobs" if column != "id" or query.status else _BRIEF
        source, parameters = self._source(query, walked)
        if after and column == "id":
            source, parameters = f"{source} AND id {beyond} ?", [*parameters, after[1]]
        elif after:
            source += f" AND ({column}, id) {beyond} (?, ?)"
            parameters += after
        order = f"ORDER BY {column} {direction}, id {direction}"
        return f"id IN (SELECT id FROM {source} {order} LIMIT ?) {order}", [*parameters, limit]

    def counts(self, query: JobQuery) -> dict[str, int]:
        """By status."""
        source, parameters = self._source(query, _BRIEF if query.conditions()[0] else "jobs")
        rows = self._database.query(f"SELECT status, count(*) FROM {source} GROUP BY 1", parameters)
        return {row[0]: row[1] for row in rows}

    def _source(self, query: JobQuery, walked: str) -> tuple[str, list[object]]:
        """Where many match, walking an index soon fills a page. Where few do, it never would."""
        conditions, parameters = query.conditions()
        if (few := self._few(query)) is not None:
            walked = _BRIEF
            conditions.append(f"id IN ({', '.join(map(str, few))})")
        return f"{walked} WHERE {' AND '.join(conditions) or 1}", parameters

    def _few(self, query: JobQuery) -> list[int] | None:
        """Ids that include every match, if one condition alone narrows them down that far."""
        kind = None if query.kind in (None, Kind.TRAINING) else f".{query.kind}"
        for part in filter(None, (query.name_contains, query.name_resembles, kind)):
            if len(ids := self._names.containing(part, FEW)) < FEW:
                return ids
        for condition, time in query.times().items():
            if time is not None:
                sql = f"SELECT id FROM jobs WHERE {condition} LIMIT ?"
                if len(rows := self._database.query(sql, (time, FEW))) < FEW:
                    return [row[0] for row in rows]
        return None
