"""The host's side of the cell API: every call that a guest can make. docs/protocol.md lists them."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from fibona.core import briefing, events, news
from fibona.core.cancel import Cancel
from fibona.core.inputs import expect
from fibona.core.loop import Loop, Slot
from fibona.core.records import Json, Submission, prose
from fibona.core.text import size
from fibona.errors import BadInput, CellError, LimitReached, NoUser, ProviderError, Stopped

MAX_KEPT_BYTES = 1 << 20


class Call(NamedTuple):
    #: The cell whose code made it, which may be over.
    cell: int
    arguments: Mapping[str, Json]

    def text(self, name: str) -> str:
        return expect(self.arguments.get(name, ""), str, name)

    def number(self, name: str) -> int:
        return expect(self.arguments.get(name), int, name)


Service = Callable[[Call], Json]


class Calls:
    """Implements the `Host` port. `services` also holds calls from outside the self, such as sub-agents and tools."""

    def __init__(self, loop: Loop, ask_user: Callable[[str, Cancel], str] | None) -> None:
        self._loop, self._ledger, self._ask_user = loop, loop.ledger, ask_user
        self.instructions = ""
        self.output = loop.output
        self.services: dict[str, Service] = {
            "call_me": self._call_me,
            "call_llm_api": self._call_llm_api,
            "set_next_cell": self._set_next_cell,
            "quit": self._quit,
            "input": self._input,
            "history": self._history,
            "get": self._get,
            "set": self._set,
            "inbox": self._inbox,
            "briefing": self._briefing,
            "news": self._news,
            "recap": self._recap,
        }

    def call(self, name: str, cell: int, arguments: Mapping[str, Json]) -> Json:
        if name not in self.services:
            raise BadInput(f"This run has no {name!r} to call.")
        self._loop.flush()
        try:
            return self.services[name](Call(cell, arguments))
        except (LimitReached, ProviderError) as error:
            self._loop.stop("limit" if isinstance(error, LimitReached) else "provider_error", str(error))
            raise Stopped(str(error)) from error

    def slot(self, call: Call) -> Slot:
        """The caller's slot, if it is still open."""
        slot = self._loop.slot
        if slot is None or slot.n != call.cell:
            raise CellError(f"Cell {call.cell} has ended, so its threads can no longer hand over, ask or quit.")
        slot.closed.check()
        return slot

    def _call_me(self, call: Call) -> Json:
        slot = self.slot(call)
        with self._loop.guest.waiting(call.cell), slot.turn:
            response, cell = self._wake(call, slot.closed, plain=False)
            with self._ledger.lock:
                self.slot(call).next = cell or slot.next
        return response

    def _call_llm_api(self, call: Call) -> Json:
        if (slot := self._loop.slot) and slot.quit:
            raise Stopped("The task is over.")
        with self._loop.guest.waiting(call.cell):
            return self._wake(call, self._loop.over, plain=True)[0]

    def _wake(self, call: Call, cancel: Cancel, *, plain: bool) -> tuple[Json, Submission | None]:
        params = expect(call.arguments.get("params", {}), dict, "params")
        wake, cell = self._loop.mind.wake(call.arguments.get("input"), params, cancel, plain=plain)
        response = wake.to_json()
        return {**response, "output_text": prose(response["output"])}, cell

    def _set_next_cell(self, call: Call) -> None:
        cell = Submission(call.text("code"), call.text("summary"))
        if problem := self._loop.guest.check(cell.code) if cell.code.strip() else "it is empty":
            raise BadInput(f"That cell cannot be set: {problem}")
        with self._ledger.lock:
            self.slot(call).next = cell

    def _quit(self, call: Call) -> None:
        with self._ledger.lock:
            slot = self.slot(call)
            slot.quit = {"result": call.arguments.get("result"), "ok": bool(call.arguments.get("ok", True))}
            slot.closed.set()
        self._loop.guest.wind_up()

    def _input(self, call: Call) -> str:
        slot, question = self.slot(call), call.text("prompt")
        if self._ask_user is None:
            raise NoUser("No user can answer in this run. Decide alone, and say what you assumed.")
        with self._loop.guest.waiting(call.cell), slot.turn:
            asked = events.Message("question", question, time.time())
            self._ledger.emit(asked)
            answer = events.Message("answer", self._ask_user(asked.text, slot.closed), time.time())
            self._ledger.emit(answer)
        return answer.text

    def _history(self, call: Call) -> Json:
        with self._ledger.lock:
            if not 0 <= (n := call.number("n")) < len(self._ledger.cells):
                raise BadInput(f"There is no cell {n}.")
            return self._ledger.cells[n].to_json()

    def _get(self, call: Call) -> Json:
        ledger, loop = self._ledger, self._loop
        match name := call.text("name"):
            case "task":
                return ledger.task
            case "instructions":
                return "\n\n".join(filter(None, [self.instructions, *(m.about for m in ledger.dialogue)]))
            case "notes" | "guidance":
                return ledger.kept.get(name, "")
            case "wake_cell":
                return loop.wake_cell
            case "identity":
                return loop.mind.me.identity()
            case "dialogue":
                roles = {"question": "assistant", "result": "assistant"}
                return [{"role": roles.get(m.kind, "user"), "content": m.text} for m in ledger.dialogue]
            case "budget":
                spent = {"cost": loop.budget.cost, "requests": loop.budget.requests, **loop.budget.usage}
                return {**loop.budget.left(len(ledger.cells)), "window": loop.mind.window(), "spent": spent}
        raise BadInput(f"There is no me.{name}.")

    def _set(self, call: Call) -> None:
        name = call.text("name")
        if name not in ("notes", "guidance", "wake_cell"):
            raise BadInput(f"me.{name} cannot be set.")
        if size(text := expect(call.arguments.get("text"), str, f"me.{name}")) > MAX_KEPT_BYTES:
            raise BadInput(f"me.{name} holds at most {MAX_KEPT_BYTES:,} bytes. Keep more in a variable or a file.")
        if name == "wake_cell" and (problem := self._loop.guest.check(text)):
            raise BadInput(f"me.wake_cell must compile: {problem}")
        if text != self._ledger.kept.get(name):
            self._ledger.emit(events.Kept(name, text))

    def _inbox(self, call: Call) -> list[str]:
        ledger = self._ledger
        with ledger.lock:
            fresh, ledger.delivered = ledger.dialogue[ledger.delivered :], len(ledger.dialogue)
        return [message.text for message in fresh if message.kind == "steer"]

    def _briefing(self, call: Call) -> Json:
        scene = self._scene()
        with self._ledger.lock:
            return briefing.briefing(self._ledger, scene)

    def _recap(self, call: Call) -> Json:
        scene = self._scene()
        with self._ledger.lock:
            return briefing.recap(self._ledger, scene, call.text("opening"), call.number("clip"))

    def _news(self, call: Call) -> Json:
        if self._ledger.thread is None:
            return None
        tokens = self._loop.mind.window() * call.number("percent") // 100
        with self._ledger.lock:
            return news.news(self._ledger, call.number("clip"), tokens)

    def _scene(self) -> briefing.Scene:
        loop, ledger = self._loop, self._ledger
        # The first request must not wait for the catalog. If it proves too long, the window is known by then.
        window = loop.mind.window() if ledger.wakes else 1 << 30
        left = loop.budget.left(len(ledger.cells))
        return briefing.Scene(self.instructions, loop.guest.variables(), left, loop.wake_cell, window)
