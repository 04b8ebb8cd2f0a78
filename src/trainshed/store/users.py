"""The members of a team, each with keys of their own."""

import re
import time
from dataclasses import dataclass

from trainshed.core.errors import UserError
from trainshed.core.job import Credentials
from trainshed.store.database import Database
from trainshed.store.server_files import new_keys


@dataclass(frozen=True)
class User:
    name: str
    keys: Credentials
    created: float


class UserStore:
    """Stores a team's users and their access keys."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str) -> User:
        if not re.fullmatch(r"\w[\w.@+-]{0,63}", name):
            raise UserError(
                f"A user's name has up to 64 letters, digits and . @ + - _, and {name!r} doesn't."
            )
        user = User(name, new_keys(), time.time())
        with self._database.transaction() as db:
            row = (name, user.keys.access_key, user.keys.secret_key, user.created)
            if not db.execute("INSERT OR IGNORE INTO users VALUES (?, ?, ?, ?)", row).rowcount:
                raise UserError(f"{name} has keys already. To replace them, revoke them first.")
        return user

    def revoke(self, name: str) -> None:
        with self._database.transaction() as db:
            if not db.execute("DELETE FROM users WHERE name = ?", [name]).rowcount:
                raise UserError(f"There is no user {name!r}. `trainshed keys ls` lists them.")

    def all(self) -> list[User]:
        return self._select("1 ORDER BY name")

    def with_key(self, access_key: str) -> User | None:
        return next(iter(self._select("access_key = ?", access_key)), None)

    def _select(self, condition: str, *parameters: str) -> list[User]:
        rows = self._database.query(f"SELECT * FROM users WHERE {condition}", parameters)
        return [
            User(r["name"], Credentials(r["access_key"], r["secret_key"]), r["created"])
            for r in rows
        ]
