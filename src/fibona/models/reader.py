"""What the wire formats share in reading a reply. Whatever the bytes, it ends in items or in a `Fault`."""

import json
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Literal, NamedTuple

from fibona.core.records import Item, Json
from fibona.models import sse
from fibona.models.faults import MALFORMED, Fault, classify

Delta = Literal["text", "reasoning", "arguments"]

CUT_OFF = "The reply was cut off at the limit on output tokens."
REFUSED = "The model or the provider's filter refused to answer."

#: The longest real replies are 400,000 tokens at 300 bytes an event.
LARGEST_STREAM = 160 << 20
_MOST_ITEMS = 2000


class Tokens(NamedTuple):
    """`cached` and `written` are the parts of `input` that were read from and written to a cache."""

    input: int = 0
    cached: int = 0
    written: int = 0
    output: int = 0


class Reader(ABC):
    """Reads one reply."""

    def __init__(self, show: Callable[[Delta, str], None]) -> None:
        self._show = show
        self._unshown: list[tuple[Delta, str]] = []
        self._call_ids: set[str] = set()
        self.output: list[Item] = []
        self.flaw: str | None = None
        #: The reply is whole.
        self.ended = False
        #: As far as the provider has told.
        self.tokens = Tokens()
        self.cost: float | None = None
        #: How many characters have come, from which missing usage is estimated.
        self.size = 0

    @abstractmethod
    def event(self, event: Item) -> None:
        """Take one event of a stream."""

    @abstractmethod
    def whole(self, reply: Item) -> None:
        """Take a reply that was not streamed."""

    @abstractmethod
    def items(self) -> Iterable[Item]:
        """The reply, once it has ended."""

    def done(self, marked: bool) -> None:  # noqa: B027
        """The stream is over; `marked` if it said `[DONE]`."""

    def read(self, chunks: Iterable[bytes], patience: float = math.inf) -> None:
        """Fills `output`. Goes by the first byte, since content types are often wrong."""
        rest = _bounded(chunks, LARGEST_STREAM)
        first = next((chunk for chunk in rest if chunk.strip()), b"").lstrip()
        if first.startswith(b"<"):
            raise Fault("fatal", "it answered with a web page", "Check --base-url: it usually ends in /v1.")
        if first.startswith((b"{", b"[")):
            body = b"".join(_bounded(chain([first], rest), sse.LARGEST_EVENT))
            self._attempt(self._take_whole, body)
        else:
            self._read_stream(chain([first], rest), patience)
        if not self.ended:
            raise Fault("passing", "the reply broke off before its end", billed=True)
        self._attempt(lambda _: self.output.extend(self.items()), b"")

    def _read_stream(self, chunks: Iterable[bytes], patience: float) -> None:
        deadline = time.monotonic() + patience
        for name, data in sse.events(chunks):
            if name == b"ping":
                if time.monotonic() > deadline:
                    raise Fault("passing", f"the reply stalled for {patience:g} s", billed=True)
                continue
            if data.strip() == b"[DONE]":
                return self.done(marked=True)
            if name == b"error":
                return self.fail(data)
            self._attempt(lambda data: self.event(_parse(data)), data)
            if self.ended:
                return None
            deadline = time.monotonic() + patience
        return self.done(marked=False)

    def _take_whole(self, body: bytes) -> None:
        reply = _parse(body)
        if isinstance(reply, list) or (reply.get("error") and "output" not in reply):
            self.fail(reply)
        self.whole(reply)
        self.ended = True

    def _attempt(self, step: Callable[[bytes], None], data: bytes) -> None:
        try:
            step(data)
        except MALFORMED as error:
            message = f"the reply is not in the expected format ({type(error).__name__} at {data[:80]!r})"
            raise Fault("passing", message, "Check --api and --base-url.", billed=True) from None
        # Only now, so that an error of the watcher's is not taken for the provider's.
        unshown, self._unshown = self._unshown, []
        for kind, text in unshown:
            self._show(kind, text)

    def fail(self, error: Json) -> None:
        """The provider has put an error inside the reply."""
        raise classify(200, error, {})

    def delta(self, kind: Delta, value: Json) -> str:
        """Shows a piece of the reply, and returns it."""
        if text := string(value):
            self.size += len(text)
            self._unshown.append((kind, text))
        if self.size > sse.LARGEST_EVENT:
            raise Fault("passing", "the reply does not end", billed=True)
        return text

    def call(self, call_id: Json, name: Json, arguments: Json) -> Item:
        if not string(call_id) or call_id in self._call_ids:
            call_id = f"call_{os.urandom(12).hex()}"
        self._call_ids.add(call_id)
        text = json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else string(arguments)
        return {"type": "function_call", "call_id": call_id, "name": string(name) or "unnamed", "arguments": text}

    def meter(self, usage: Item, input_name: str, output_name: str) -> None:
        """Take usage in either of OpenAI's spellings."""
        details = usage.get(f"{input_name}_details") or {}
        given = count(usage.get(input_name))
        cached = min(given, count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")))
        written = min(given - cached, count(details.get("cache_write_tokens")))
        # Gemini counts thinking only in the total.
        output = max(count(usage.get(output_name)), count(usage.get("total_tokens")) - given if given else 0)
        self.tokens = Tokens(given, cached, written, output)
        if isinstance(cost := usage.get("cost"), int | float) and 0 <= cost < 1e6:
            # With the user's own upstream key, OpenRouter's `cost` is only its fee.
            upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
            self.cost = float(cost) + (upstream if isinstance(upstream, float) and 0 < upstream < 1e6 else 0)


def _parse(data: bytes) -> Json:
    return json.loads(data.decode(errors="replace"), parse_constant=lambda _: None)


def _bounded(chunks: Iterable[bytes], limit: int) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise Fault("passing", f"the reply is over {limit >> 20} MB", billed=True)
        yield chunk


def check_items(how_many: int) -> None:
    if how_many > _MOST_ITEMS:
        raise Fault("passing", f"the reply has over {_MOST_ITEMS} parts", billed=True)


def string(value: Json) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError


def count(value: Json) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0


def joined(pieces: Iterable[str]) -> str:
    """An escaped surrogate pair may be split between two pieces."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def assistant_message(text: str) -> Item:
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
