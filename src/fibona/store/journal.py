"""Every run's events, in SQLite. Any number of processes can read and write it at once, each its own runs."""

from __future__ import annotations

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from fibona.core import events
from fibona.core.budget import Budget
from fibona.errors import SetupError, StoreError
from fibona.store import schema
from fibona.store.home import make_home, remove_tree
from fibona.store.rows import Rows, storable

# A cell that starts this long after the last flush is flushed first, so that it is known to have started even after a
# power cut. That is every cell of a real model, and costs a run of instant ones little.
SYNC_SECONDS = 0.2


class Run(NamedTuple):
    number: int
    id: str
    parent: str | None
    started: float
    updated: float
    workspace: str
    model: str
    #: The start of the first task.
    task: str
    #: `running`, or how it last ended. One whose host was killed is `interrupted`.
    status: str
    cells: int
    cost: float | None


class Journal:
    """For one thread at a time."""

    def __init__(self, home: Path) -> None:
        self.home = home
        make_home(home)
        with self.guard(), open(home / "journal.lock", "w") as lock:
            # Switching a new file to WAL does not wait for another process that is doing the same.
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.db = sqlite3.connect(home / "journal.db", timeout=30, isolation_level=None, check_same_thread=False)
            try:
                self.db.execute("PRAGMA synchronous = NORMAL")
                if not self.db.execute("PRAGMA page_count").fetchone()[0]:
                    self.db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self.db.execute("PRAGMA journal_mode = WAL")
                schema.migrate(self.db, schema.STEPS, home / "journal.db")
            except BaseException:
                self.db.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            damaged = type(error) is sqlite3.DatabaseError
            advice = "Move it aside to start a new one." if damaged else "If the disk is full, make room and resume."
            raise StoreError(f"The journal {self.home / 'journal.db'} cannot be used: {error}. {advice}") from error

    def folder(self, run: str) -> Path:
        return self.home / "runs" / run

    def runs(self, *, workspace: Path | None = None, parent: str | None = None, limit: int = -1) -> list[Run]:
        """The latest first: the user's own runs, or else the sub-agents of `parent`."""
        where = "parent IS ?1 AND (?2 IS NULL OR workspace = ?2) ORDER BY updated DESC LIMIT ?3"
        return self._select(where, parent, workspace and storable(str(workspace)), limit)

    def find(self, run: str | None, workspace: Path | None = None) -> Run:
        """The run whose id starts with `run`, or else the latest in the workspace."""
        if run:
            start = storable(run.strip().lower())
            found = self._select("id >= ?1 AND id < ?1 || 'z' LIMIT 2", start)
        else:
            found = self.runs(workspace=workspace, limit=1)
        if len(found) != 1:
            problem = f"{'Several runs start' if found else 'No run starts'} with {run!r}"
            raise SetupError(f"{problem if run else 'This workspace has no run yet'}. `fibona runs` lists them.")
        return found[0]

    def events(self, run: Run) -> list[events.Event]:
        return Reader(self, run).more()

    def prune(self, before: float) -> int:
        """Forget the runs last active before this time, and return how many."""
        old = [run for run in self._select("updated < ?", before) if run.status != "running"]
        with self.guard():
            for run in old:
                # The folder first: on a full disk, the journal needs its room to record the change.
                remove_tree(self.folder(run.id))
            self.db.execute("BEGIN IMMEDIATE")
            with self.db:
                self.db.executemany("DELETE FROM events WHERE key BETWEEN ? AND ?", [_keys(run.number) for run in old])
                self.db.executemany("DELETE FROM runs WHERE number = ?", [(run.number,) for run in old])
            self.db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
        return len(old)

    def _select(self, where: str, *values: object) -> list[Run]:
        with self.guard():
            runs = [Run(*row) for row in self.db.execute(f"SELECT * FROM runs WHERE {where}", values)]
        return [
            run if run.status != "running" or self._held(run) else run._replace(status="interrupted") for run in runs
        ]

    def _held(self, run: Run) -> bool:
        try:
            with open(self.folder(run.id) / "lock") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


def _keys(number: int) -> tuple[int, int]:
    return number << 32, (number + 1 << 32) - 1


class Reader:
    """Follows one run, which may still be going."""

    def __init__(self, journal: Journal, run: Run) -> None:
        self._journal = journal
        self.rows = Rows()
        self.next_key, self._last_key = _keys(run.number)

    def more(self) -> list[events.Event]:
        found = []
        query = "SELECT * FROM events WHERE key BETWEEN ? AND ? ORDER BY key"
        with self._journal.guard():
            for key, kind, data in self._journal.db.execute(query, (self.next_key, self._last_key)):
                found.append(self.rows.load(kind, data))
                self.next_key = key + 1
        return found


class Recorder:
    """The one writer of a run. It holds the run's lock until `close`, or until its process dies."""

    def __init__(self, journal: Journal, run: Run | str) -> None:
        """`run` is one to resume, or the id of a new one."""
        self._journal, self._db = journal, journal.db
        self._id = run if isinstance(run, str) else run.id
        self._lock = self._take_lock()
        self.past: list[events.Event] = []
        self._rows, self._key = Rows(), 0
        self._synced = time.monotonic()
        self._broken = False
        if isinstance(run, Run):
            reader = Reader(journal, run)
            try:
                self.past = reader.more()
            except BaseException:
                self.close()
                raise
            self._rows, self._key = reader.rows, reader.next_key

    def _take_lock(self) -> int:
        with self._journal.guard():
            self._journal.folder(self._id).mkdir(parents=True, exist_ok=True)
            lock = os.open(self._journal.folder(self._id) / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            for _ in range(10):  # A listing holds it for a moment, to see whether the run is alive.
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.pwrite(lock, f"{os.getpid():<10}".encode(), 0)
                    return lock
                except BlockingIOError:
                    time.sleep(0.01)
            holder = os.pread(lock, 10, 0).decode().strip()
            os.close(lock)
        raise SetupError(f"Run {self._id} is already running, in process {holder}. Stop that, or wait for it to end.")

    def record(self, event: events.Event, budget: Budget) -> None:
        """Raises `StoreError` once. Nothing is written after that, so that what is there stays a true beginning."""
        if self._broken or isinstance(event, events.Delta):
            return
        flush = isinstance(event, events.CellStarted) and time.monotonic() - self._synced > SYNC_SECONDS
        self._broken = True
        with self._journal.guard():
            if flush:
                self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                self._summarise(event, budget)
                self._db.execute("INSERT INTO events VALUES (?, ?, ?)", (self._key, event.type, self._rows.dump(event)))
            if flush:
                self._db.execute("PRAGMA synchronous = NORMAL")
                self._synced = time.monotonic()
        self._broken = False
        self._key += 1

    def _summarise(self, event: events.Event, budget: Budget) -> None:
        match event:
            case events.Started(resumed=False):
                row = (self._id, event.parent, event.time, event.time, storable(event.workspace), storable(event.model))
                insert = "INSERT INTO runs (id, parent, started, updated, workspace, model) VALUES (?, ?, ?, ?, ?, ?)"
                self._key = _keys(self._db.execute(insert, row).lastrowid or 0)[0]
            case events.Started():
                self._update("status = 'running', model = ?", storable(event.model))
            case events.Message(kind="task"):
                self._update("status = 'running', task = coalesce(nullif(task, ''), ?)", storable(event.text[:500]))
            case events.CellStarted():
                self._update("status = 'running', cells = ?, cost = ?", event.n + 1, budget.cost)
            case events.End():
                self._update("status = ?, cells = ?, cost = ?", event.status, event.cells, event.cost)

    def _update(self, changes: str, *values: object) -> None:
        statement = f"UPDATE runs SET {changes}, updated = ? WHERE number = ?"
        self._db.execute(statement, (*values, time.time(), self._key >> 32))

    def close(self) -> None:
        os.close(self._lock)
