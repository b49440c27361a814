"""Every version of every body, in `bodies.db`. Any number of threads and processes can save at once."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from fibona.errors import SetupError, StoreError
from fibona.store.bodies.trees import Changes, Tree, changed, difference, runs_at_start
from fibona.store.home import make_home
from fibona.store.rows import storable
from fibona.store.schema import migrate

# A released step never changes: add one, and a file of the format before to the tests.
STEPS = [
    [
        """CREATE TABLE versions (
            body TEXT NOT NULL, number INTEGER NOT NULL, time REAL NOT NULL, summary TEXT NOT NULL, run TEXT,
            cell INTEGER, good INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (body, number)
        )""",
        # One row for each file that a version changed. `text` is null where it was deleted.
        """CREATE TABLE files (
            body TEXT NOT NULL, path TEXT NOT NULL, number INTEGER NOT NULL, text TEXT, PRIMARY KEY (body, path, number)
        )""",
    ],
]


class Version(NamedTuple):
    """Counted from 1. Version 0 of every body is empty."""

    number: int
    time: float
    summary: str
    run: str | None
    cell: int | None
    #: A run has started on it, or it has nothing that runs at the start.
    good: bool


def body_name(setting: str, workspace: str | os.PathLike[str]) -> str | None:
    """The name in the store of the body that `--body` chooses, or None. A workspace's own is named by its path."""
    name = setting.strip().lower()
    if name == "workspace":
        return storable(os.path.realpath(workspace))
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise SetupError(
            f"--body is workspace, none, or a name of letters, digits, - and _, not {setting!r:.100}. "
            "To use a folder, first run `fibona body import FOLDER --body NAME`."
        )
    return None if name == "none" else name


class Bodies:
    """It holds nothing open, and makes no file until something is saved."""

    def __init__(self, home: Path) -> None:
        self.path = home / "bodies.db"

    def names(self) -> list[str]:
        return [name for (name,) in self._select("SELECT DISTINCT body FROM versions ORDER BY body")]

    def versions(self, name: str) -> list[Version]:
        """The oldest first."""
        query = "SELECT number, time, summary, run, cell, good FROM versions WHERE body = ? ORDER BY number"
        return [Version(*row)._replace(good=bool(row[-1])) for row in self._select(query, name)]

    def latest(self, name: str, *, good: bool = False) -> int:
        rows = self._select("SELECT max(number) FROM versions WHERE body = ? AND good >= ?", name, good)
        return int(rows[0][0] or 0) if rows else 0

    def read(self, name: str, version: int | None = None) -> Tree:
        """By default the latest."""
        latest = self.latest(name)
        if version is not None and not 0 <= version <= latest:
            raise SetupError(f"There is no version {version}: the latest is {latest}. `fibona body log` lists them.")
        if not latest:
            return {}
        with self._open() as db:
            return _tree(db, name, latest if version is None else version)

    def commit(
        self,
        name: str,
        changes: Changes | Callable[[Tree], Changes],
        summary: str,
        *,
        run: str | None = None,
        cell: int | None = None,
        replace: bool = False,
    ) -> int | None:
        """Make a version of the latest with these changes, and return its number, or None if nothing would change.

        With `replace`, the changes are the whole tree. A function is given the latest tree while no one else can save.
        """
        with self._open() as db, db:
            db.execute("BEGIN IMMEDIATE")
            number = 1 + int(db.execute("SELECT max(number) FROM versions WHERE body = ?", (name,)).fetchone()[0] or 0)
            old = _tree(db, name, number)
            new = changed({} if replace else old, changes(dict(old)) if callable(changes) else changes)
            if not (rows := [(name, path, number, text) for path, text in difference(old, new).items()]):
                return None
            version = (name, number, time.time(), storable(summary[:200]), run, cell, not runs_at_start(new))
            db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)", version)
            db.executemany("INSERT INTO files VALUES (?, ?, ?, ?)", rows)
        return number

    def mark_good(self, name: str, version: int) -> None:
        self._select("UPDATE versions SET good = 1 WHERE body = ? AND number = ? AND NOT good", name, version)

    def _select(self, statement: str, *values: object) -> list[sqlite3.Row]:
        if not self.path.exists():
            return []
        with self._open() as db:
            return db.execute(statement, values).fetchall()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        make_home(self.path.parent)
        try:
            with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as db:
                migrate(db, STEPS, self.path)
                yield db
        except sqlite3.Error as error:
            advice = "Make room if the disk is full, move the file aside if it is damaged, or pass `--body none`."
            raise StoreError(f"The bodies in {self.path} cannot be used: {error}. {advice}") from error


def _tree(db: sqlite3.Connection, name: str, version: int) -> Tree:
    # Beside `max`, SQLite takes the other columns from the row that has the maximum.
    query = "SELECT path, text, max(number) FROM files WHERE body = ? AND number <= ? GROUP BY path"
    return {path: text for path, text, _ in db.execute(query, (name, version)) if text is not None}
