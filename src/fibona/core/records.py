"""Plain data that the self and its ports share.

Transcripts are written in one language, Responses API items, and only in these shapes:

    {"type": "message", "role": "user", "content": [PART, ...]}
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text"}, ...], "id"?, "phase"?}
    {"type": "function_call", "call_id", "name", "arguments": TEXT, "id"?}
    {"type": "function_call_output", "call_id", "output": TEXT or [PART, ...]}
    {"type": "reasoning", ...}    opaque: all that a provider signs or wants back verbatim, and nothing else

    PART: {"type": "input_text", "text"}
          {"type": "input_image", "image_url": URL or data URL, "detail"?}
          {"type": "input_file", "filename", "file_data": data URL} or {"type": "input_file", "file_url"}
          {"type": "input_audio", "audio_url": data URL}
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

Json = Any
Item = dict[str, Any]
Status = Literal["done", "failed", "limit", "provider_error", "interrupted"]
Origin = Literal["boot", "model", "code", "repair", "message", "user"]
FailureKind = Literal["raised", "timed out", "crashed", "did not hand over", "was cut off", "was not accepted"]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Usage(TypedDict):
    """`input_tokens` is the whole input; `cached_tokens` is the part of it that was read from a cache."""

    input_tokens: int
    cached_tokens: int
    output_tokens: int


def usage(input_tokens: int = 0, cached_tokens: int = 0, output_tokens: int = 0) -> Usage:
    return {"input_tokens": input_tokens, "cached_tokens": cached_tokens, "output_tokens": output_tokens}


def add_usage(a: Usage, b: Usage) -> Usage:
    return usage(
        a["input_tokens"] + b["input_tokens"],
        a["cached_tokens"] + b["cached_tokens"],
        a["output_tokens"] + b["output_tokens"],
    )


def user_message(text: str) -> Item:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def prose(items: Sequence[Item]) -> str:
    """What the model said in words."""
    said = (item for item in items if item["type"] == "message" and item["role"] == "assistant")
    return "\n\n".join("".join(part["text"] for part in item["content"]) for item in said)


class Submission(NamedTuple):
    """A cell that has not started. `by` is the wake that wrote it."""

    code: str
    summary: str = ""
    origin: Origin = "code"
    by: int | None = None


class Failure(NamedTuple):
    kind: FailureKind
    detail: str


@dataclass(eq=False, repr=False)
class Segment:
    """An immutable piece of a transcript: the new input of one request, or one reply. Never splits a reply.

    Requests share their earlier segments, so a wire format encodes each once and keeps the bytes in `encoded`.
    """

    parent: Segment | None
    items: Sequence[Item]
    #: An estimate for the transcript up to and including this segment, system prompt and tools too.
    tokens: int = 0
    digest: bytes = b""
    encoded: dict[str, bytes] = field(default_factory=dict)

    def chain(self) -> list[Segment]:
        """From the first segment to this one. Some have no items."""
        chain = []
        segment: Segment | None = self
        while segment is not None:
            chain.append(segment)
            segment = segment.parent
        return chain[::-1]


class Prompt(NamedTuple):
    """One request, before it has a wire format. `tools` and `text` are spelled as in the Responses API."""

    model: str
    system: str | None
    transcript: Segment
    tools: Sequence[Item] = ()
    effort: str | None = None
    max_output_tokens: int | None = None
    text: Mapping[str, Json] | None = None


class Completion(NamedTuple):
    """One whole reply. Usage that the provider left out is estimated; an unknown cost is None."""

    output: list[Item]
    usage: Usage
    cost: float | None
    #: Why no call in it may be run (cut off, refused, rejected by the provider's own check), if so.
    flaw: str | None = None
