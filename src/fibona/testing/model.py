"""A scripted model within the process."""

import threading
from collections.abc import Iterator
from itertools import count

from fibona.core.cancel import Cancel
from fibona.core.ports import Watcher
from fibona.core.records import Completion, Item, Prompt, Usage, usage
from fibona.errors import Stopped
from fibona.models.endpoint import DEFAULT_WINDOW, Patience
from fibona.models.faults import Fault, classify
from fibona.models.reader import CUT_OFF, REFUSED, assistant_message
from fibona.testing.request import Request, body_of
from fibona.testing.script import Fail, Replies, Reply, Script


class ScriptedModel:
    """Implements `core.ports.Model`. Failures mean what they would over HTTP, but retries do not wait.

    `price` is dollars per million tokens of input and of output; without it the cost is unknown.
    """

    def __init__(
        self,
        replies: Replies,
        *,
        name: str = "scripted",
        window: int = DEFAULT_WINDOW,
        price: tuple[float, float] | None = None,
    ) -> None:
        self.name = name
        #: One for each attempt.
        self.prompts: list[Prompt] = []
        self._script = Script(replies)
        self._window = window
        self._price = price
        self._lock = threading.Lock()

    def request(self, n: int) -> Request:
        prompt = self.prompts[n]
        return Request(n % len(self.prompts), "responses", lambda: body_of(prompt))

    def texts(self, n: int) -> list[str]:
        return self.request(n).texts

    def window(self) -> int:
        return self._window

    def cost(self, model: str, usage: Usage) -> float | None:
        if self._price is None:
            return None
        return (usage["input_tokens"] * self._price[0] + usage["output_tokens"] * self._price[1]) / 1e6

    def complete(self, prompt: Prompt, watcher: Watcher, cancel: Cancel) -> Completion:
        for attempt in count(1):
            cancel.check()
            with self._lock:
                n = len(self.prompts)
                self.prompts.append(prompt)
            reply = self._script.reply_to(self.request(n))
            fault = _fault(reply)
            spent = reply.spent(prompt.transcript.tokens) if fault is None or fault.billed else usage()
            cost = self.cost(prompt.model, spent) if reply.cost is None else reply.cost
            try:
                cancel.check(threading.TIMEOUT_MAX if reply.ending == "stall" else reply.delay)
            except Stopped:
                watcher.lost("cancelled", spent, cost, None)
                raise
            if fault is None:
                break
            if fault.kind == "flaw":
                return Completion([], spent, cost, fault.message)
            wait = Patience(backoff=0).wait(attempt, fault)
            watcher.lost(fault.message, spent, cost, wait)
            if wait is None:
                raise fault.error("The scripted model", attempt)
            cancel.check(wait)
        flaw = {"cut off": CUT_OFF, "refused": REFUSED}.get(reply.ending)
        return Completion(list(_items(reply, n, watcher)), spent, cost, flaw)


def _fault(reply: Reply) -> Fault | None:
    if isinstance(reply, Fail):
        return classify(reply.status, reply.body, reply.headers)
    if reply.ending == "error":
        return classify(200, {"type": reply.error, "message": reply.error}, {})
    return Fault("passing", "the connection was cut", billed=True) if reply.ending == "cut stream" else None


def _items(reply: Reply, n: int, watcher: Watcher) -> Iterator[Item]:
    if reply.reasoning:
        watcher.delta("reasoning", reply.reasoning)
        yield {"type": "reasoning", "summary": [{"type": "summary_text", "text": reply.reasoning}]}
    if reply.text:
        watcher.delta("text", reply.text)
        yield assistant_message(reply.text)
    for index, (name, arguments) in enumerate(reply.calls):
        watcher.delta("arguments", arguments)
        yield {"type": "function_call", "call_id": f"call_{n}_{index}", "name": name, "arguments": arguments}
