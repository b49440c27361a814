"""The replies of a scripted model, and the order in which they are played."""

from __future__ import annotations

import copy
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from itertools import repeat
from typing import Any, Literal, Self, TypeAlias

from fibona.core.records import Json, Usage, usage
from fibona.testing.request import Request


class Reply:
    """One answer of the model. `a + b` holds the text and calls of both. Each method returns a changed copy."""

    def __init__(self, text: str = "", reasoning: str = "", calls: Iterable[tuple[str, str]] = ()) -> None:
        self.text = text
        self.reasoning = reasoning
        #: Each is a name and the text of its arguments.
        self.calls = tuple(calls)
        self.ending: Literal["whole", "cut off", "refused", "cut stream", "stall", "error"] = "whole"
        self.error = ""
        self.delay = 0.0
        self.usage: Usage | None = None
        self.cost: float | None = None
        self.metered = True
        self.streamed = True

    def __add__(self, other: Reply) -> Self:
        return self._but(
            text=self.text + other.text, reasoning=self.reasoning + other.reasoning, calls=self.calls + other.calls
        )

    def cut_off(self) -> Self:
        """The limit on output tokens is reached halfway through the last call, or else the text."""
        if not self.calls:
            return self._but(ending="cut off", text=self.text[: len(self.text) // 2])
        name, arguments = self.calls[-1]
        return self._but(ending="cut off", calls=(*self.calls[:-1], (name, arguments[: len(arguments) // 2])))

    def refused(self) -> Self:
        """The provider marks the reply as a refusal."""
        return self._but(ending="refused")

    def cut_stream(self) -> Self:
        """The connection drops before the reply ends."""
        return self._but(ending="cut stream")

    def stalled(self) -> Self:
        """The reply starts and then nothing comes, until the client gives up."""
        return self._but(ending="stall")

    def failing(self, error: str = "overloaded_error") -> Self:
        """An error of this type comes inside the stream, in place of its end."""
        return self._but(ending="error", error=error)

    def after(self, seconds: float) -> Self:
        return self._but(delay=seconds)

    def using(
        self, input_tokens: int = 0, output_tokens: int = 0, cached_tokens: int = 0, cost: float | None = None
    ) -> Self:
        """Report this usage. `cost` is reported as OpenRouter does; the Messages format has no place for it."""
        return self._but(usage=usage(input_tokens, cached_tokens, output_tokens), cost=cost)

    def without_usage(self) -> Self:
        return self._but(metered=False)

    def unstreamed(self) -> Self:
        """Answer with plain JSON, although a stream was asked for."""
        return self._but(streamed=False)

    def spent(self, input_tokens: int, cached_tokens: int = 0) -> Usage:
        size = len(self.text) + len(self.reasoning) + sum(len(arguments) for _, arguments in self.calls)
        return self.usage or usage(input_tokens, cached_tokens, size // 4 + 1)

    def _but(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


class Say(Reply):
    """Prose, and no call."""

    def __init__(self, text: str, reasoning: str = "") -> None:
        super().__init__(text, reasoning)


class Call(Reply):
    """A call of any tool. Arguments given as a string are sent as they are, JSON or not."""

    def __init__(self, name: str, arguments: str | Mapping[str, Json], text: str = "", reasoning: str = "") -> None:
        super().__init__(text, reasoning, [(name, arguments if isinstance(arguments, str) else json.dumps(arguments))])


class Cell(Call):
    """A call of `set_next_cell`. A plain string in a script means the same."""

    def __init__(self, code: str, summary: str = "", text: str = "", reasoning: str = "") -> None:
        super().__init__("set_next_cell", {"code": code, "summary": summary}, text, reasoning)


class Fail(Reply):
    """An HTTP error. A string is the error's message; bytes, or any other JSON value, are the whole body."""

    def __init__(
        self, status: int, message: str | bytes | Json = "Scripted failure.", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__()
        if isinstance(message, str):
            kind = "api_error" if status >= 500 else "invalid_request_error"
            message = {"type": "error", "error": {"type": kind, "message": message}}
        self.status = status
        self.body = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}


Step: TypeAlias = "str | Reply | Callable[[Request], Step]"
Replies: TypeAlias = "Iterable[Step] | Callable[[Request], Step]"

#: No client tries again after this status, or takes it for a fault of its input.
GONE = 410


class Script:
    """Hands out replies in order, to any thread."""

    def __init__(self, replies: Replies) -> None:
        if isinstance(replies, str | Reply):
            raise TypeError("Pass a list of replies, or a function of the request.")
        self._steps = repeat(replies) if callable(replies) else iter(replies)
        self._lock = threading.Lock()

    def reply_to(self, request: Request) -> Reply:
        with self._lock:
            step = next(self._steps, None)
        # Outside the lock, since a function may wait for another request.
        while callable(step):
            step = step(request)
        if step is None:
            return Fail(GONE, f"The script has run out: it has no reply for request {request.n + 1}.")
        if not isinstance(step, str | Reply):
            raise TypeError(f"{step!r} is not a reply. Use a string, Say, Cell, Call or Fail.")
        return Cell(step) if isinstance(step, str) else step
