"""Sub-agents. Each is a run of its own, on its own thread and guest, that spends its parent's budget."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from fibona.agent.family import MAX_DEPTH, MAX_WIDTH
from fibona.agent.given import checked_task, describe_inputs
from fibona.agent.runner import Caller
from fibona.agent.settings import BOOTS, Settings
from fibona.core import events
from fibona.core.calls import Call
from fibona.core.cancel import Cancel
from fibona.core.inputs import expect
from fibona.core.records import Json, Submission
from fibona.errors import BadInput, CellError, FibonaError
from fibona.store.journal import Journal, Run

if TYPE_CHECKING:
    from fibona.agent.session import Session


@dataclass
class Child:
    cancel: Cancel = field(default_factory=Cancel)
    over: Cancel = field(default_factory=Cancel)
    #: `status`, `result` and `reason`.
    outcome: dict[str, Json] = field(default_factory=dict)
    thread: threading.Thread | None = None


def descendants(journal: Journal, run: str, depth: int = 1) -> Iterator[tuple[int, Run]]:
    """Each sub-agent with its depth, in the order in which they began, and followed by its own."""
    for child in sorted(journal.runs(parent=run)):
        yield depth, child
        yield from descendants(journal, child.id, depth + 1)


class Children:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._children: dict[str, Child] = {}
        #: Held while one is being started, so that `end` misses none.
        self._starting = threading.Lock()
        session.calls.services |= {"spawn": self._spawn, "child_wait": self._wait, "child_cancel": self._cancel}
        if session.ledger.started and session.home:
            with Journal(session.home) as journal:
                self._recall(journal)

    def _recall(self, journal: Journal) -> None:
        """From the children's own records, which are whole even if the host was killed while they ran."""
        for depth, run in descendants(journal, self._session.id):
            outcome = {"status": "interrupted", "result": None, "reason": "It ended when this run was stopped."}
            for event in journal.events(run):
                self._session.budget.count(event)
                if isinstance(event, events.End) and event.status != "interrupted":
                    outcome = {"status": event.status, "result": event.result, "reason": None}
            if depth == 1:
                self._children[run.id] = child = Child(outcome=outcome)
                child.over.set()

    def end(self) -> None:
        with self._starting:
            children = list(self._children.values())
        for child in children:
            child.cancel.set()
        for child in children:
            if child.thread:
                child.thread.join()

    def _spawn(self, call: Call) -> str:
        parent, family = self._session, self._session.family
        task, inputs = call.text("task"), expect(call.arguments.get("inputs") or {}, dict, "inputs")
        if family.depth >= MAX_DEPTH:
            raise CellError(f"Sub-agents go at most {MAX_DEPTH} levels deep. Do this part yourself.")
        with self._starting:
            parent.calls.slot(call)
            parent.budget.check_request()
            if not family.room.acquire(blocking=False):
                raise CellError(f"At most {MAX_WIDTH} sub-agents run at once. Wait for a `.result()`, or cancel one.")
            try:
                checked_task(task)
                describe_inputs(inputs)
                session = self._open()
            except BaseException as error:
                family.room.release()
                if isinstance(error, FibonaError):
                    raise BadInput(f"The sub-agent cannot start. {error}") from None
                raise
            child = Child()
            child.thread = threading.Thread(
                target=self._run, args=(child, session, task, inputs), name="fibona-child", daemon=True
            )
            self._children[session.id] = child
            brief = " ".join(task[:1000].split())
            parent.notice(f"Sub-agent {session.id} starts: {brief:.100}", "spawn", run=session.id, cell=call.cell)
            child.thread.start()
        return session.id

    def _open(self) -> Session:
        parent, family = self._session, self._session.family
        # The check and a boot file are about the parent's task.
        boot = parent.options["boot"] if parent.options["boot"] in BOOTS else "standard"
        own = {"workspace": str(parent.workspace), "journal": parent.home, "on_input": None, "check": None}
        settings = cast(Settings, {**parent.options, **own, "boot": boot})

        def confirm(cell: Submission) -> Submission | str:
            """Or a cell that was confirmed once could have any others run unseen."""
            with family.confirming:
                return root.confirm(cell) if root.confirm else cell

        root = parent.overseer
        # A sub-agent's own `confirm` takes the lock already.
        asking = root.confirm and (root.confirm if family.depth else confirm)
        below = family._replace(depth=family.depth + 1)
        return type(parent)(settings, confirm=asking, purse=parent.budget, parent=parent.id, family=below)

    def _run(self, child: Child, session: Session, task: str, inputs: dict[str, Any]) -> None:
        try:
            with session:
                result = session.turn(task, {"inputs": inputs}, Caller(self._pass_up, child.cancel))
            child.outcome = {"status": result.status, "result": result.result, "reason": result.reason}
        except Exception as error:
            child.outcome = {"status": "failed", "result": None, "reason": str(error)}
        finally:
            session.family.room.release()
            status, cost = child.outcome.get("status", "failed"), session.budget.cost
            self._session.notice(f"Sub-agent {session.id}: {status}", "child", run=session.id, status=status, cost=cost)
            child.over.set()

    def _pass_up(self, event: events.Event) -> None:
        """The user follows the first run alone, and must hear there of all that is saved."""
        if isinstance(event, events.Notice) and event.kind == "body":
            self._session.notice(event.text, event.kind, **{**event.data, "cell": None})

    def _find(self, call: Call) -> Child:
        if (child := self._children.get(call.text("run"))) is None:
            raise BadInput(f"This run has no sub-agent {call.text('run')!r:.40}.")
        return child

    def _wait(self, call: Call) -> Json:
        """The outcome, or None if `seconds` pass first."""
        child, seconds, woken = self._find(call), call.arguments.get("seconds"), threading.Event()
        if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
            raise BadInput("A timeout is a number of seconds, 0 or more.")
        over = self._session.loop.over
        with self._session.guest.waiting(call.cell), over.calling(woken.set), child.over.watching(woken.set):
            woken.wait(seconds and min(seconds, 1e9))
        over.check()
        return child.outcome if child.over.is_set() else None

    def _cancel(self, call: Call) -> Json:
        self._find(call).cancel.set()
        return self._wait(call)
