"""The journal's tables. A released step never changes: add one, and a journal of the version before to the tests."""

import sqlite3
from pathlib import Path

from fibona.errors import StoreError

STEPS: list[list[str]] = [
    [
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, parent TEXT, started REAL NOT NULL,
            updated REAL NOT NULL, workspace TEXT NOT NULL, model TEXT NOT NULL, task TEXT NOT NULL DEFAULT '',
            status TEXT NOT NULL DEFAULT 'running', cells INTEGER NOT NULL DEFAULT 0, cost REAL
        )""",
        "CREATE INDEX runs_by_parent ON runs (parent)",
        # The key is the run's number << 32 plus the event's, so that one run's events lie together with no index.
        "CREATE TABLE events (key INTEGER PRIMARY KEY, type TEXT NOT NULL, data TEXT NOT NULL)",
    ],
]


def migrate(db: sqlite3.Connection, steps: list[list[str]], path: Path) -> None:
    """Bring a database up to the last of `steps`."""

    def version() -> int:
        if (found := int(db.execute("PRAGMA user_version").fetchone()[0])) > len(steps):
            raise StoreError(f"{path} has format {found}, from a later Fibona. Upgrade, or set another FIBONA_HOME.")
        return found

    if version() < len(steps):
        with db:
            db.execute("BEGIN IMMEDIATE")
            # Read again, since another process may have been quicker.
            for statement in (statement for step in steps[version() :] for statement in step):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(steps)}")
