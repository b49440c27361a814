"""Waking the model: one wake is one request, unless its submission is rejected."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from fibona.core import events
from fibona.core.budget import Budget
from fibona.core.cancel import Cancel
from fibona.core.identity import TOOL_NAME, Self, submitted
from fibona.core.inputs import Input, check_input, check_item, check_params
from fibona.core.ledger import PLACEHOLDER, Ledger, Wake, call_result
from fibona.core.ports import Model
from fibona.core.records import Completion, Item, Json, Submission, Usage, user_message
from fibona.core.text import clip
from fibona.core.transcripts import parts
from fibona.errors import BadInput, CellError, InputRefused, Overflow, ProviderError

SECOND_CHANCES = 2
SMALLEST_WINDOW = 2048


@dataclass
class Mind:
    me: Self
    model: Model
    ledger: Ledger
    budget: Budget
    #: Why some code does not compile, if so.
    check: Callable[[str], str | None]
    network: bool = True

    def window(self) -> int:
        return min(self.model.window(), self.ledger.window or 1 << 62)

    def wake(
        self, given: Json, options: Mapping[str, Json], cancel: Cancel, *, plain: bool
    ) -> tuple[Wake, Submission | None]:
        asked = check_input(given, network=self.network)
        model, params = check_params(options, self.me, plain=plain)
        ledger = self.ledger
        with ledger.lock:
            base, items = self._continue(asked)
            place = self._place(asked, items, plain)
        wake = None
        for _ in range(1 + SECOND_CHANCES):
            self.budget.check_request()
            with ledger.lock:
                cancel.check()
                number = len(ledger.transcripts.prompts) + 1
                ids = number, wake.id if wake else len(ledger.wakes) + 1, ledger.cells[-1].n
                base, items = ledger.transcripts.fit(model, params, plain, base, items)
                request = events.Request(*ids, plain, model, params, base, items, asked.parent, *place, time.time())
                ledger.emit(request)
                wake = ledger.wakes[request.wake]
            reply = self._send(request, cancel, alone=isinstance(asked.mark, dict) and bool(asked.mark.get("alone")))
            # Calls of the caller's own tools need their results first, so nothing can go back beside them.
            if not reply.rejected or wake.calls(host=False):
                break
            base, items = number, [user_message(f"{reply.rejected}\nCall {TOOL_NAME} again.")]
        assert wake is not None
        cell = next(map(submitted, wake.calls(host=True)), None)
        return wake, cell and cell._replace(by=wake.id)

    def _continue(self, asked: Input) -> tuple[int | None, list[Item]]:
        """The request that the input extends, and its new items, with every open call answered first."""
        if asked.parent is None:
            return None, asked.items
        parent = self.ledger.wakes.get(asked.parent)
        if parent is None or parent.reply is None:
            raise BadInput(f"There is no answered wake {asked.parent} to continue. Use the `.id` of a response.")
        own, host = parent.calls(host=False), parent.calls(host=True)
        results = {call["call_id"]: call_result(call, "not run") for call in own}
        results |= {call["call_id"]: call_result(call, asked.result or PLACEHOLDER) for call in host}
        rest = [user_message(asked.result)] if asked.result and not host else []
        open_calls = set(results)
        for item in asked.items:
            if item["type"] == "function_call_output" and item["call_id"] in open_calls:
                open_calls.remove(item["call_id"])
                results[item["call_id"]] = item
            else:
                rest.append(item)
        return parent.reply.number, [*results.values(), *rest] or [user_message("Go on.")]

    def _place(self, asked: Input, items: list[Item], plain: bool) -> tuple[list[int], bool]:
        """How much of the run this wake has been told, and whether it belongs to the thread."""
        now = self.ledger.cells[-1]
        parent = self.ledger.wakes[asked.parent].first if asked.parent else None
        threaded = bool(parent and parent.threaded)
        match asked.mark:
            case {"seen": [int(n), int(offset), int(told)], "threaded": bool(starts)} if 0 <= n <= now.n:
                return [n, offset, told], (threaded or starts) and not plain
        # Built by a cell: it has seen that cell's output only if it holds it.
        n, offset, told = parent.seen if parent else (now.n, 0, 0)
        offset = offset if n == now.n else 0
        unseen = now.output[offset:].strip()
        if unseen and any(unseen in part.get("text", "") for item in items for part in parts(item)):
            offset = len(now.output)
        return [now.n, offset, told], threaded and not plain

    def _send(self, request: events.Request, cancel: Cancel, *, alone: bool) -> events.Reply:
        prompt = self.ledger.transcripts.prompts[request.number]
        tokens, price = prompt.transcript.tokens, partial(self.model.cost, prompt.model)
        with self.budget.reserve(tokens, prompt.max_output_tokens, price, cancel):
            began = time.monotonic()
            try:
                completion = self.model.complete(prompt, _Watcher(self, request), cancel)
            except CellError as error:
                window = None
                if isinstance(error, Overflow) and prompt.model == self.me.model:
                    window = min(self.window(), error.window or tokens, max(tokens * 9 // 10, SMALLEST_WINDOW))
                self.ledger.emit(events.Refused(request.number, str(error), window))
                # Nothing is left to repair with if the briefing by itself is refused, unless it can still shrink.
                if alone and isinstance(error, InputRefused) and not (window and tokens > 2 * SMALLEST_WINDOW):
                    raise ProviderError(f"The provider refuses even a briefing by itself: {error}") from error
                raise
            seconds = round(time.monotonic() - began, 4)
            output, rejected = self._review(completion, request.plain)
            reply = events.Reply(
                request.number, request.wake, request.plain, output, *completion[1:3], rejected, seconds
            )
            self.ledger.emit(reply)
        return reply

    def _review(self, completion: Completion, plain: bool) -> tuple[list[Item], str | None]:
        """The reply as it can be replayed, and why its submission is rejected, if it is."""
        output = [check_item(item) for item in completion.output]
        calls = [item for item in output if item["type"] == "function_call"]
        ours = [call for call in calls if call["name"] == TOOL_NAME and not plain]
        rejected = None if plain else self._objection(ours, completion.flaw)
        if dropped := calls if completion.flaw else ours if rejected else []:
            # Reasoning goes too: it is invalid without the call that followed it.
            output = [item for item in output if item not in dropped and item["type"] != "reasoning"]
        while output and output[-1]["type"] == "reasoning":
            output.pop()
        if rejected and ours:
            cell = submitted(ours[0])
            rejected += f"\nYou had submitted:\n{clip(cell.code if cell else ours[0]['arguments'], 4000)}"
        return output, rejected and f"No cell was set: {rejected}"

    def _objection(self, calls: list[Item], flaw: str | None) -> str | None:
        if flaw or not calls:
            return flaw
        if len(calls) > 1:
            return f"the reply has {len(calls)} calls of {TOOL_NAME}. Put it all in one cell."
        if (cell := submitted(calls[0])) is None:
            return 'the arguments are not a JSON object with a string under "code".'
        if not cell.code.strip():
            return "the cell is empty."
        error = self.check(cell.code)
        return error and f"it does not compile.\n{clip(error, 1000)}"


class _Watcher:
    def __init__(self, mind: Mind, request: events.Request) -> None:
        self._mind, self._request = mind, request

    def delta(self, kind: Literal["text", "reasoning", "arguments"], text: str) -> None:
        self._mind.ledger.emit(events.Delta(self._request.number, self._request.plain, kind, text))

    def lost(self, error: str, usage: Usage, cost: float | None, wait: float | None) -> None:
        self._mind.ledger.emit(events.Lost(self._request.number, error, usage, cost, wait))
        if wait is not None:
            self._mind.budget.check_request()
