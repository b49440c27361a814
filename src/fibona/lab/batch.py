"""Many attempts at once under one budget, skipping those that are finished."""

from __future__ import annotations

import resource
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from fibona.agent.runner import Caller
from fibona.core.budget import stopped_at
from fibona.core.cancel import Cancel
from fibona.core.records import Status
from fibona.errors import SetupError
from fibona.lab.attempt import Attempt, Perform, perform
from fibona.lab.purse import Purse
from fibona.lab.results import Outcome, Results
from fibona.store.bodies import Tree, changed, difference, read_tree, write_tree

#: A bad key fails every task. One refused task must not hold up the rest.
TROUBLES_IN_A_ROW = 3


class Watcher(Protocol):
    def begin(self, title: str, total: int, finished: int) -> None: ...

    def advance(self, outcome: Outcome) -> None: ...

    def end(self) -> None: ...


class CarriedBody:
    """A body that tasks pass on to those that start later. It lives in a folder, so a batch can go on with it."""

    def __init__(self, folder: Path, start: Tree) -> None:
        self.folder = folder
        if not folder.exists():
            write_tree(start, folder)
        self.tree = read_tree(folder)

    def merge(self, before: Tree, after: Tree) -> None:
        """Take in what one task changed. Where two changed one file the later wins, but no lesson is lost."""
        changes = difference(before, after)
        if "lessons.md" in changes:
            old, new, now = (_lessons(tree) for tree in (before, after, self.tree))
            kept = [each for each in dict.fromkeys(now + new) if each not in old or (each in new and each in now)]
            changes["lessons.md"] = "".join(f"{lesson}\n" for lesson in kept)
        with suppress(SetupError):  # Together they are over a body's limits.
            self.tree = changed(self.tree, changes)
        for path in changes.keys() - self.tree.keys():
            (self.folder / path).unlink(missing_ok=True)
        write_tree({path: self.tree[path] for path in changes.keys() & self.tree.keys()}, self.folder)


def _lessons(tree: Tree) -> list[str]:
    """The items of the list, each with its indented lines."""
    return [item.replace("\0", "\n ") for item in tree.get("lessons.md", "").replace("\n ", "\0").split("\n") if item]


@dataclass
class Batch:
    results: Results
    purse: Purse
    jobs: int = 4
    cancel: Cancel = field(default_factory=Cancel)
    watcher: Watcher | None = None
    perform: Perform = perform
    carried: CarriedBody | None = None
    after_each: Callable[[], object] = lambda: None
    #: Why some attempts are not finished.
    stopped: tuple[Status, str] | None = None
    _trouble: tuple[Status, str] = ("failed", "")
    _troubles: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, attempts: Sequence[Attempt], title: str = "tasks") -> list[Outcome]:
        """The outcomes of those that are finished, now or before, in order. If any is missing, see `stopped`."""
        waiting = [attempt for attempt in attempts if not self._finished(attempt)]
        _allow_descriptors()
        with ExitStack() as stack:
            if self.watcher:
                self.watcher.begin(title, len(attempts), len(attempts) - len(waiting))
                stack.callback(self.watcher.end)
            stack.enter_context(self.timed())
            pool = stack.enter_context(ThreadPoolExecutor(self.jobs, "fibona-attempt"))
            try:
                for future in as_completed([pool.submit(self._attempt, attempt) for attempt in waiting]):
                    future.result()
            except BaseException:
                self.cancel.set()
                raise
        outcomes = [outcome for attempt in attempts if (outcome := self._finished(attempt))]
        self.stopped = None if len(outcomes) == len(attempts) else self.halted() or self._trouble
        return outcomes

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Within the block, `cancel` is set when the time is up."""
        clock = threading.Timer((self.purse.deadline or 0) - time.monotonic(), self.cancel.set)
        if self.purse.deadline:
            clock.start()
        try:
            yield
        finally:
            clock.cancel()

    def halted(self) -> tuple[Status, str] | None:
        """Why nothing more may start."""
        if self.purse.deadline and time.monotonic() >= self.purse.deadline:
            return "limit", stopped_at(f"{self.purse.limits.time:g} seconds", "time")
        if self.cancel.is_set():
            return "interrupted", "Interrupted."
        if reason := self.purse.spent():
            return "limit", reason
        return self._trouble if self._troubles >= TROUBLES_IN_A_ROW else None

    def _finished(self, attempt: Attempt) -> Outcome | None:
        return self.results.finished(attempt.key, attempt.task.digest)

    def _attempt(self, attempt: Attempt) -> None:
        if self.halted():
            return
        if self.carried:
            attempt = attempt._replace(configuration=attempt.configuration._replace(body=self.carried.tree))
        outcome, body = self.perform(attempt, self.purse, Caller(lambda event: None, self.cancel))
        with self._lock:
            if self.carried and body is not None:
                self.carried.merge(attempt.configuration.body or {}, body)
            self.results.add(outcome)
            self.after_each()
            if outcome.finished:
                self._troubles = 0
            else:
                self._troubles += 1
                status: Status = "provider_error" if outcome.status == "provider_error" else "failed"
                self._trouble = status, f"Task {outcome.id}: {outcome.reason}"
            if self.watcher:
                self.watcher.advance(outcome)


def _allow_descriptors() -> None:
    """A run holds about a dozen, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 10_240:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (10_240 if hard < 0 else min(hard, 10_240), hard))
