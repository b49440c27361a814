"""All that is known about a run. It changes only by events, so replaying the journal gives the same ledger."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from fibona.core import events
from fibona.core.identity import TOOL_NAME
from fibona.core.records import Item, Json, Submission, Usage, add_usage, usage
from fibona.core.text import scrub
from fibona.core.transcripts import Transcripts

PLACEHOLDER = "The cell is set."


@dataclass(eq=False, repr=False)
class Wake:
    """One `call_me` or `call_llm_api`: a request, and up to two more if submissions were rejected."""

    first: events.Request
    usage: Usage = field(default_factory=usage)
    #: The last reply; without one, the wake cannot be continued.
    reply: events.Reply | None = None

    @property
    def id(self) -> int:
        return self.first.wake

    def calls(self, *, host: bool) -> list[Item]:
        """The reply's calls of the host's tool, or else those of the caller's own."""
        calls = (item for item in (self.reply.output if self.reply else []) if item["type"] == "function_call")
        return [call for call in calls if (call["name"] == TOOL_NAME and not self.first.plain) == host]

    def to_json(self) -> dict[str, Json]:
        placeholders = [call_result(call, PLACEHOLDER) for call in self.calls(host=True)]
        output = [*self.reply.output, *placeholders] if self.reply else []
        return {"id": self.id, "parent": self.first.parent, "output": output, "usage": self.usage}


def call_result(call: Item, text: str) -> Item:
    return {"type": "function_call_output", "call_id": call["call_id"], "output": text}


@dataclass(eq=False, repr=False)
class Cell:
    start: events.CellStarted
    end: events.CellEnded | None = None
    wakes: list[Wake] = field(default_factory=list)
    #: The provider refused the input of one of its wakes.
    refused: bool = False
    _output: list[str] = field(default_factory=list)

    @property
    def n(self) -> int:
        return self.start.n

    @property
    def error(self) -> str | None:
        return self.end.error if self.end else None

    @property
    def output(self) -> str:
        self._output[:] = ["".join(self._output)]
        return self._output[0]

    def last_reply(self) -> events.Reply | None:
        return next((wake.reply for wake in reversed(self.wakes) if wake.reply and not wake.first.plain), None)

    def to_json(self) -> dict[str, Json]:
        written = {name: getattr(self.start, name) for name in ("n", "by", "code", "summary")}
        return {**written, "output": self.output, "error": self.error, "wakes": [w.to_json() for w in self.wakes]}


class Ledger:
    def __init__(self, past: Iterable[events.Event] = (), secrets: Sequence[str] = ()) -> None:
        #: Held while an event is applied and passed on, and by whoever needs a steady view.
        self.lock = threading.RLock()
        self.secrets = secrets
        self.listeners: list[Callable[[events.Event], None]] = []
        self.transcripts = Transcripts()
        self.started: events.Started | None = None
        self.cells: list[Cell] = []
        self.wakes: dict[int, Wake] = {}
        self.dialogue: list[events.Message] = []
        self.task = ""
        self.kept: dict[str, str] = {}
        #: The latest finished cell that is not the user's own.
        self.last: Cell | None = None
        self.next: Submission | None = None
        self.quit: dict[str, Json] | None = None
        #: The wake that `me.news` continues.
        self.thread: Wake | None = None
        #: How many messages of the dialogue have reached a wake or the inbox.
        self.delivered = 0
        self.repairs = self.repairs_in_a_row = 0
        self.window: int | None = None
        self._wake_of: dict[int, Wake] = {}
        self._thread_refused = False
        for event in past:
            self.apply(event)

    def emit(self, event: events.Event) -> None:
        """The one way in for news, and so the one place where keys are taken out."""
        if self.secrets:
            vars(event).update(scrub(vars(event), self.secrets))
        with self.lock:
            self.apply(event)
            for listener in self.listeners:
                listener(event)

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Output():
                self.cells[event.n]._output.append(event.text)
            case events.CellStarted():
                self.cells.append(Cell(event))
                if event.origin == "repair":
                    self.repairs += 1
                    self.repairs_in_a_row += 1
            case events.CellEnded():
                self._end_cell(self.cells[event.n], event)
            case events.Request():
                self._ask(event)
            case events.Reply():
                self._answer(self.wakes[event.wake], event)
            case events.Refused():
                self._refuse(self._wake_of[event.number], event)
            case events.Message():
                self.dialogue.append(event)
                if event.kind == "task":
                    self.task, self.next, self.quit, self.repairs_in_a_row = event.text, None, None, 0
                    self.delivered = len(self.dialogue)
            case events.Kept():
                self.kept[event.name] = event.text
            case events.Started():
                if event.former:
                    self.window = None
                self.started = event
                self.transcripts.start(event)
            case events.End():
                self.repairs_in_a_row = 0

    def _end_cell(self, cell: Cell, event: events.CellEnded) -> None:
        cell.end = event
        if cell.start.origin == "user":
            return
        self.last, self.quit = cell, event.quit
        self.next = Submission(**event.next) if event.next and not event.error else None
        if not event.error and cell.start.origin != "repair":
            self.repairs_in_a_row = 0

    def _ask(self, event: events.Request) -> None:
        if event.wake not in self.wakes:
            self.wakes[event.wake] = Wake(event)
            self.cells[event.n].wakes.append(self.wakes[event.wake])
        self._wake_of[event.number] = self.wakes[event.wake]
        self.transcripts.ask(event)

    def _answer(self, wake: Wake, event: events.Reply) -> None:
        wake.reply, wake.usage = event, add_usage(wake.usage, event.usage)
        self.transcripts.answer(event)
        if not event.plain:
            self.delivered = max(self.delivered, wake.first.seen[2])
        if wake.first.threaded:
            self.thread, self._thread_refused = wake, False

    def _refuse(self, wake: Wake, event: events.Refused) -> None:
        self.window = event.window or self.window
        self.cells[wake.first.n].refused |= not wake.first.plain
        if wake.first.threaded:
            # Once may be a bad extra. Twice running, the trouble is in the transcript, so the next one starts afresh.
            self.thread, self._thread_refused = None if self._thread_refused else self.thread, True
