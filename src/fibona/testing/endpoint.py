"""A scripted model behind HTTP, on loopback."""

import json
import threading
import time
from typing import Self

from fibona.core.records import Item
from fibona.models.catalog import PATHS
from fibona.models.faults import MALFORMED
from fibona.testing import rules
from fibona.testing.answers import Answer
from fibona.testing.request import Request
from fibona.testing.script import GONE, Fail, Replies, Reply, Script
from fibona.testing.server import Incoming, Outgoing, Server


class ScriptedEndpoint:
    """Serves the Responses, Chat Completions and Messages formats under `url`. Use it in a `with` block.

    strict: answer 400 to what real providers refuse. Such a request uses up no reply, and is listed in `refusals`.
    window: refuse input of more tokens than this, at four characters a token.
    reasoning: give every reply signed reasoning, which is valid only after the same prefix.
    record: if false, bodies are neither parsed nor kept, and nothing is refused. For benchmarks.

    An exception in the script's own code ends that request, and is raised again at the end of the block.
    """

    def __init__(
        self,
        replies: Replies,
        *,
        strict: bool = True,
        window: int | None = None,
        reasoning: bool = False,
        record: bool = True,
    ) -> None:
        #: These lists have one entry for each request, refused ones too. `times` is from `time.monotonic`.
        self.times: list[float] = []
        self.paths: list[str] = []
        self.headers: list[dict[str, str]] = []
        self.bodies: list[bytes] = []
        self.refusals: list[str] = []
        self._requests: list[Request] = []
        self._script = Script(replies)
        self._strict = strict
        self._window = window
        self._reasoning = reasoning
        self._record = record
        self._cached: set[str] = set()
        self._errors: list[BaseException] = []
        self._lock = threading.Lock()
        self.server = Server(self._answer)
        self.url = f"http://127.0.0.1:{self.server.port}/v1"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.server.close()
        if self._errors:
            raise self._errors.pop(0)

    @property
    def requests(self) -> list[Item]:
        """The parsed bodies."""
        return [request.body for request in self._requests]

    def request(self, n: int) -> Request:
        return self._requests[n]

    def texts(self, n: int) -> list[str]:
        """The strings in the transcript of request `n`, whatever its format, without the system prompt."""
        return self.request(n).texts

    def _answer(self, incoming: Incoming) -> Outgoing:
        path = incoming.path.partition("?")[0]
        api = next((api for api, ending in PATHS.items() if path.endswith(ending)), None)
        if api is None:
            return _failure(Fail(404, f"Nothing is served at {path}."))
        with self._lock:
            request = Request(len(self.times), api, lambda: json.loads(incoming.body))
            self.times.append(time.monotonic())
            if self._record:
                self.paths.append(incoming.path)
                self.headers.append(incoming.headers)
                self.bodies.append(incoming.body)
                self._requests.append(request)
        if not self._record:
            return self._play(
                request, {"model": "scripted", "stream": True}, [rules.Prefix("", len(incoming.body) // 4)]
            )
        try:
            prefixes = rules.prefixes(request)
            objection = next(rules.objections(request, prefixes), None) if self._strict else None
        except MALFORMED as error:
            return self._refuse(f"The request is malformed: {error!r}")
        if self._window and prefixes[-1].tokens > self._window:
            objection = objection or rules.too_long(api, prefixes[-1].tokens, self._window)
        return self._refuse(objection) if objection else self._play(request, request.body, prefixes)

    def _refuse(self, objection: str) -> Outgoing:
        self.refusals.append(objection)
        return _failure(Fail(400, objection))

    def _play(self, request: Request, body: Item, prefixes: list[rules.Prefix]) -> Outgoing:
        try:
            reply = self._script.reply_to(request)
        except BaseException as error:  # pytest's failures are not Exceptions.
            self._errors.append(error)
            reply = Fail(GONE, f"The script raised {error!r}.")
        if reply.delay:
            self.server.closing.wait(reply.delay)
        if isinstance(reply, Fail):
            return _failure(reply)
        if self._reasoning and not reply.reasoning:
            reply += Reply(reasoning=f"Thinking about request {request.n + 1}.")
        if not body.get("stream"):
            reply = reply.unstreamed()
        # Anthropic caches only when asked.
        caches = self._record and (request.api != "messages" or "cache_control" in body)
        usage = reply.spent(prefixes[-1].tokens, self._read_cache(prefixes) if caches else 0)
        answer = Answer(reply, request.n, body["model"], usage, prefixes[-1].digest)
        if not reply.streamed:
            return Outgoing(200, {}, answer.whole(request.api))
        outgoing = Outgoing(200, {"content-type": "text/event-stream"}, answer.stream(request.api))
        if reply.ending == "cut stream":
            return outgoing._replace(then="drop")
        return outgoing._replace(then="hang") if reply.ending == "stall" else outgoing

    def _read_cache(self, prefixes: list[rules.Prefix]) -> int:
        with self._lock:
            hit = next((prefix.tokens for prefix in reversed(prefixes) if prefix.digest in self._cached), 0)
            self._cached.update(prefix.digest for prefix in prefixes)
        return hit


def _failure(reply: Fail) -> Outgoing:
    return Outgoing(reply.status, reply.headers, reply.body)
