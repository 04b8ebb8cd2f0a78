"""SQLite in WAL mode, upgraded by the numbered files in `migrations/`."""

import runpy
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from trainshed.core.errors import UserError
from trainshed.store.disk_reserve import DiskReserve
from trainshed.util.units import KIB

MIGRATIONS = Path(__file__).parent / "migrations"
# Upper bounds on the disk space that a commit needs. A row is in a few indexes, and each has a page
# to write in the write-ahead log and in the database.
COMMIT_BYTES = 256 * KIB
ROW_BYTES = 32 * KIB
_DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


class Database:
    """Shares one writing and one reading SQLite connection among all threads.

    A transaction is on disk by the time it ends.
    """

    def __init__(
        self, path: Path, migrations: Path = MIGRATIONS, reserve: DiskReserve | None = None
    ) -> None:
        self._reserve = reserve
        try:
            self._writer = _connect(path)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in _DAMAGED:
                raise
            raise UserError(
                f"{path} is damaged ({error}). Restore the home from a backup, or set "
                "TRAINSHED_HOME to another folder."
            ) from None
        self._writing = threading.Lock()
        self._migrate(path, sorted([*migrations.glob("*.sql"), *migrations.glob("*.py")]))
        self._reader = _connect(path)
        self._reading = threading.Lock()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        """Returns the committed rows that match. It never waits for a writer."""
        with self._reading:
            return self._reader.execute(sql, parameters).fetchall()

    def query_one(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Row | None:
        return next(iter(self.query(sql, parameters)), None)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Runs the block as one transaction.

        Other writers wait meanwhile, so do no file or network I/O inside.
        """
        with self._writing, self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            changes = self._writer.total_changes
            yield self._writer
            if self._reserve:
                self._commit(self._reserve, self._writer.total_changes - changes)

    def close(self) -> None:
        with self._writing, self._reading:
            self._reader.close()
            self._writer.close()

    def _commit(self, reserve: DiskReserve, rows: int) -> None:
        """Commits, using the reserved disk space if the disk is full."""
        with reserve.room_for(COMMIT_BYTES + rows * ROW_BYTES) as short:
            self._writer.commit()
            if short:  # the next commit can then write over the log instead of adding to it
                with suppress(sqlite3.OperationalError):
                    self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _migrate(self, path: Path, scripts: list[Path]) -> None:
        """Runs the scripts that the database hasn't had yet, each in its own transaction."""
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version > len(scripts):
            raise UserError(
                f"{path} was written by a newer trainshed (format {version}; this one reads up to "
                f"{len(scripts)}). Upgrade trainshed, or set TRAINSHED_HOME to another folder."
            )
        for number, script in enumerate(scripts[version:], start=version + 1):
            try:
                self._apply(script, number)
            except sqlite3.Error as error:
                raise UserError(
                    f"{path} can't be upgraded to format {number} ({error}). It is still in "
                    f"format {number - 1}, and nothing is lost."
                ) from error

    def _apply(self, script: Path, number: int) -> None:
        """Runs an SQL script, or a Python script's `upgrade`, and sets the version with it."""
        # A migration may rewrite every row, which needn't fit in memory.
        self._writer.execute("PRAGMA cache_spill = ON")
        with self._writer:
            if script.suffix == ".sql":
                self._writer.executescript(f"BEGIN IMMEDIATE; {script.read_text()}")
            else:
                self._writer.execute("BEGIN IMMEDIATE")
                runpy.run_path(str(script))["upgrade"](self._writer)
            self._writer.execute(f"PRAGMA user_version = {number}")
        self._writer.execute("PRAGMA cache_spill = OFF")
        self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    connection.row_factory = sqlite3.Row
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA cache_spill = OFF")  # only a commit needs disk space
    return connection
