"""What the wire formats share in writing a request."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fibona.core.records import Item, Json, Prompt, Segment
from fibona.errors import BadInput
from fibona.models.faults import MALFORMED
from fibona.models.reader import Reader

#: Stands for text that is blank, which Anthropic and Gemini refuse.
NO_TEXT = "(empty)"


class Turn(NamedTuple):
    """What the model said, then the results of its calls, then what the user said: the order every provider takes."""

    said: list[Item]
    results: list[Item]
    told: list[Item]


class Wire(ABC):
    """Writes the requests of one model. Safe from many threads."""

    #: The body's field for the transcript.
    field: str
    reader: type[Reader]

    def __init__(self, provider: str, model: str, params: Mapping[str, Json]) -> None:
        self.provider = provider
        self.model = model
        self.params = params
        self._cache_key = f"fibona-{os.urandom(8).hex()}"
        self._latest: tuple[Segment | None, bytes] = (None, b"")

    @abstractmethod
    def settings(self, prompt: Prompt) -> dict[str, Json]:
        """The body's fields, but for the model and the transcript. Those that are None are left out."""

    @abstractmethod
    def encode(self, turn: Turn) -> Iterable[Json]:
        """The turn as entries of the transcript."""

    def opening(self, system: str) -> list[Json]:
        """The entries that go before the transcript."""
        return [{"role": "system", "content": system}]

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def cache_hints(self, prompt: Prompt) -> dict[str, Json]:
        if self.provider == "openai":
            return {"prompt_cache_key": self._cache_key}
        # Claude caches only when asked, and a write costs a quarter more: not worth it for a lone question.
        marks = self.provider == "openrouter" and "claude" in self.model
        return {"cache_control": {"type": "ephemeral"}} if marks and goes_on(prompt) else {}

    def body(self, prompt: Prompt) -> bytes:
        """The transcript comes last, so that a request repeats the one before it from the first byte."""
        try:
            fields = {"model": self.model, "stream": True, **self.settings(prompt)}
            for name, value in self.params.items():
                ours = fields.get(name)
                fields[name] = ours | value if isinstance(ours, dict) and isinstance(value, dict) else value
            opening = self.opening(prompt.system) if prompt.system else []
            head = _dump({**present(fields), self.field: opening})[:-2]
            transcript = self._transcript(prompt.transcript)
        except MALFORMED as error:
            raise BadInput(f"The input cannot be written as a request ({error!r}). Check its items.") from error
        if not transcript:
            raise BadInput("The input is empty. Pass at least one message.")
        return b"".join((head, memoryview(transcript)[0 if opening else 1 :], b"]}"))

    def _transcript(self, last: Segment) -> bytes:
        """Each entry with a comma before it."""
        known, prefix = self._latest
        key = f"{type(self).__name__} {self.provider}/{self.model}"
        pieces = []
        segment: Segment | None = last
        while segment is not None and segment is not known:
            if key not in segment.encoded:
                entries = (entry for turn in _turns(segment.items) for entry in self.encode(turn))
                segment.encoded[key] = b"".join(b"," + _dump(entry) for entry in entries)
            pieces.append(segment.encoded[key])
            segment = segment.parent
        joined = b"".join([b"" if segment is None else prefix, *reversed(pieces)])
        # Walking 10,000 segments takes a millisecond, so the next request starts from this one, unless it is an aside.
        if segment is not None or len(pieces) > 2:
            self._latest = last, joined
        return joined


def _turns(items: Sequence[Item]) -> list[Turn]:
    # The first turn takes the results of calls in the segment before.
    turns = [Turn([], [], [])]
    callers: dict[str, Turn] = {}
    answered = True
    for item in items:
        if item["type"] == "function_call_output":
            callers.get(item["call_id"], turns[0]).results.append(item)
            answered = True
        elif item["type"] == "message" and item["role"] == "user":
            turns[-1].told.append(item)
            answered = True
        elif item["type"] != "message" or spoken(item).strip():
            if answered:
                turns.append(Turn([], [], []))
            answered = False
            turns[-1].said.append(item)
            if item["type"] == "function_call":
                callers[item["call_id"]] = turns[-1]
    for turn in turns:
        # Reasoning that leads to nothing, as when its call was cut off, is refused.
        while turn.said and turn.said[-1]["type"] == "reasoning":
            turn.said.pop()
    return turns


def _dump(value: Json) -> bytes:
    # A lone surrogate becomes "?": escaped, it makes providers refuse the whole body.
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode(errors="replace")


def present(fields: Mapping[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value is not None}


def pick(fields: Mapping[str, Json], *names: str) -> dict[str, Json]:
    return present({name: fields.get(name) for name in names})


def goes_on(prompt: Prompt) -> bool:
    """Whether a later request is likely to repeat this one."""
    parent = prompt.transcript.parent
    return bool(prompt.tools or (parent and parent.items))


def spoken(message: Item) -> str:
    return "".join(part["text"] for part in message["content"])


def parts(content: str | Sequence[Item]) -> list[Item]:
    """A user's message or a call's result as at least one part, none of them blank."""
    given = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
    kept = [part for part in given if part["type"] != "input_text" or part["text"].strip()]
    return kept or [{"type": "input_text", "text": NO_TEXT}]


def schema(tool: Item) -> Json:
    return tool.get("parameters") or {"type": "object", "properties": {}}


def arguments(call: Item) -> str:
    """The text of a JSON object, whatever the model wrote: anything else would make every later request a 400."""
    text: str = call["arguments"].strip() or "{}"
    try:
        if isinstance(json.loads(text, parse_float=_finite, parse_constant=_finite), dict):
            return text
    except MALFORMED:
        pass
    return json.dumps({"invalid_arguments": text}, ensure_ascii=False)


def _finite(number: str) -> float:
    if not math.isfinite(float(number)):
        raise ValueError(number)
    return float(number)


def inline(url: str, what: str) -> tuple[str, str]:
    """The media type and base64 text of a data URL."""
    head, _, data = url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise BadInput(f"This endpoint takes {what} only as a data URL: data:TYPE;base64,DATA.")
    return head[5:].partition(";")[0].lower(), data
