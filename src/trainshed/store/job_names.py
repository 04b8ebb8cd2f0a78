"""Finds jobs by a part of their names, which no index of SQLite's can do on every build."""

import threading
from array import array
from bisect import bisect_right

from trainshed.store.database import Database


class JobNames:
    """Searches all job names, which it keeps in memory as one text.

    It only ever appends, because a name never changes and an id is never used again.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._text = bytearray()
        self._ids = array("q")
        self._ends = array("q")

    def containing(self, part: str, limit: int) -> list[int]:
        """Returns the ids of jobs whose names contain `part`, in any letter case.

        `part` must not be empty. Some of the jobs may have been deleted.
        """
        wanted = part.encode(errors="replace").lower()
        found = list[int]()
        start = 0
        with self._lock:
            self._load_new_names()
            while len(found) < limit and (at := self._text.find(wanted, start)) >= 0:
                index = bisect_right(self._ends, at)
                found.append(self._ids[index])
                start = self._ends[index]
        return found

    def _load_new_names(self) -> None:
        sql = "SELECT id, name FROM jobs INDEXED BY jobs_in_brief WHERE id > ? ORDER BY id"
        for job_id, name in self._database.query(sql, [self._ids[-1] if self._ids else 0]):
            self._text += name.encode().lower() + b"\n"
            self._ids.append(job_id)
            self._ends.append(len(self._text))
