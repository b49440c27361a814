"""The rules of a run: run a cell, see how it ended, choose the next."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from fibona.core import events
from fibona.core.budget import stopped_at
from fibona.core.cancel import Cancel
from fibona.core.mind import Mind
from fibona.core.ports import Guest, Overseer
from fibona.core.records import Failure, Json, Status, Submission, prose
from fibona.core.text import Spool
from fibona.errors import LimitReached, Stopped

CUT_OFF = Failure("was cut off", "The run was stopped while this cell was running. Some of its work may be done.")


@dataclass
class Slot:
    """What the running cell has decided. It closes when the cell ends."""

    n: int
    next: Submission | None = None
    quit: dict[str, Json] | None = None
    closed: Cancel = field(default_factory=Cancel)
    #: Held by one `call_me` at a time.
    turn: threading.Lock = field(default_factory=threading.Lock)


class Loop:
    def __init__(self, mind: Mind, guest: Guest, overseer: Overseer, boot: str, wake_cell: str) -> None:
        self.mind, self.guest, self.ledger, self.budget = mind, guest, mind.ledger, mind.budget
        self.slot: Slot | None = None
        #: Set once the turn is over, or should be.
        self.over = Cancel()
        self._overseer, self._boot, self._wake_cell = overseer, boot, wake_cell
        self._ending: tuple[Status, str] | None = None
        self._spool = Spool(self.ledger.secrets)
        self._early = ""

    @property
    def wake_cell(self) -> str:
        return self.ledger.kept.get("wake_cell", self._wake_cell)

    def begin(self, opening: Sequence[events.Event]) -> None:
        """Open a turn with these events. From here on `stop` holds."""
        self.over, self._ending = Cancel(), None
        self.budget.start_clock()
        if self.ledger.cells and self.ledger.cells[-1].end is None:
            self.ledger.emit(events.CellEnded(self.ledger.cells[-1].n, *CUT_OFF, None, None, 0))
        for event in opening:
            self.ledger.emit(event)

    def turn(self) -> tuple[Status, Json, str | None]:
        """Run cells until one quits or something stops the run. Returns the status, and the result or the reason."""
        ledger, limit = self.ledger, self.budget.limits.time
        clock = threading.Timer(limit, self.stop, ("limit", stopped_at(f"{limit:g} seconds", "time")))
        if limit:
            clock.start()
        try:
            while not self._ending and not self._finished():
                cell = self._choose()
                self.budget.check_cell(len(ledger.cells), ledger.repairs_in_a_row if cell.origin == "repair" else None)
                self.run(cell)
        except LimitReached as reached:
            self.stop("limit", str(reached))
        except Stopped:
            self.stop("interrupted", "Interrupted.")
        finally:
            clock.cancel()
            self.over.set()
        if ledger.quit:
            return "done" if ledger.quit["ok"] else "failed", ledger.quit["result"], None
        assert self._ending is not None
        return self._ending[0], None, self._ending[1]

    def stop(self, status: Status, reason: str) -> None:
        """End the turn from any thread, in the middle of a cell or a request. The first reason stands."""
        self._ending = self._ending or (status, reason)
        self.over.set()

    def _finished(self) -> bool:
        ledger = self.ledger
        with ledger.lock:
            # What the user typed too late for the last wake is not lost: it opens a new task.
            late = [message.text for message in ledger.dialogue[ledger.delivered :] if message.kind == "steer"]
            if ledger.quit and late:
                ledger.emit(events.Message("task", "\n".join(late), time.time()))
            elif ledger.quit:
                self.over.set()
            return ledger.quit is not None

    def _choose(self) -> Submission:
        last = self.ledger.last
        if last is None:
            return Submission(self._boot, "Boot", "boot")
        if last.error:
            # Never the failed cell again: its side effects have already happened.
            return Submission(self.mind.me.language.repair_cell, "Repair", "repair")
        return self.ledger.next or Submission(self.wake_cell, "Read the message", "message")

    def run(self, cell: Submission) -> None:
        ledger = self.ledger
        approved = self._overseer.approve(cell, self.over)
        if self._ending:
            return
        cell, failure = (cell, approved) if isinstance(approved, Failure) else (approved, None)
        slot, began = Slot(len(ledger.cells)), time.monotonic()
        with ledger.lock:
            ledger.emit(events.CellStarted(slot.n, *cell, time.time()))
            self.slot, early, self._early = slot, self._early, ""
            self._show(early)
        try:
            with self.over.calling(slot.closed.set):
                failure = failure or self.guest.run(slot.n, cell.code, self.over, repair=cell.origin == "repair")
        except Stopped:
            failure = CUT_OFF
        finally:
            with ledger.lock:
                slot.closed.set()
                self.output("".join(f"[{undone}]\n" for undone in self._overseer.tidy()))
                self.flush()
                self.slot, self._spool = None, Spool(ledger.secrets)
        if cell.origin != "user":
            failure = self._judge(slot, failure)
        if failure:
            failure = self._overseer.explain(failure, ledger.cells[-1].output)
        kind, error = failure or (None, None)
        set_cell = slot.next._asdict() if slot.next else None
        seconds = round(time.monotonic() - began, 4)
        ledger.emit(events.CellEnded(slot.n, kind, error, set_cell, None if failure else slot.quit, seconds))
        if slot.quit and not failure:
            result = slot.quit["result"]
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
            ledger.emit(events.Message("result", text, time.time()))
        if cell.origin == "repair" and kind in ("raised", "timed out") and not ledger.cells[-1].refused:
            self.guest.restart()
        elif not self._ending:
            self.guest.save(slot.n)

    def _judge(self, slot: Slot, failure: Failure | None) -> Failure | None:
        reply = self.ledger.cells[-1].last_reply()
        words = prose(reply.output).strip() if reply and not reply.rejected else ""
        if self.mind.me.chat and words and not (failure or slot.next or slot.quit or self._ending):
            slot.quit = {"result": words, "ok": True}
        if slot.quit:
            # Whatever the cell did after `quit`, such as catching it, changes nothing.
            return self._overseer.accept(slot.quit["result"], self.over) if slot.quit["ok"] else None
        if self._ending and (failure or not slot.next):
            return CUT_OFF
        if failure or slot.next:
            return failure
        why = "It ended without a call of `call_me(...)` or `quit(...)`."
        if reply:
            why = reply.rejected or "Your reply did not call set_next_cell. Words alone do not end the task."
        return Failure("did not hand over", why)

    def output(self, text: str) -> None:
        with self.ledger.lock:
            self._show(self._spool.add(text))

    def flush(self) -> None:
        """Bring the ledger up to date with all output so far."""
        with self.ledger.lock:
            self._show(self._spool.flush())

    def _show(self, text: str) -> None:
        if self.slot is None:
            self._early += text  # From a background process between cells: it goes to the next one.
        elif text:
            self.ledger.emit(events.Output(self.slot.n, text))
