"""What a model was sent, in the same terms whatever the wire format."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from fibona.core.records import Item, Json, Prompt

Kind = Literal["system", "user", "assistant", "call", "result", "reasoning", "media"]


class Entry(NamedTuple):
    """One piece of a transcript."""

    kind: Kind
    #: The words; a call's arguments as JSON; the signature of reasoning; an image, file or audio part as JSON.
    text: str
    #: Of a call, or of the call that a result answers.
    call_id: str = ""


class Request:
    """`n` counts from 0. `body` is the parsed request; for a `ScriptedModel`, as the Responses format would have it."""

    def __init__(self, n: int, api: str, body: Callable[[], Item]) -> None:
        self.n = n
        self.api = api
        self._body = body

    @cached_property
    def body(self) -> Item:
        return self._body()

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @cached_property
    def _all(self) -> list[Entry]:
        return list({"responses": _responses, "chat": _chat, "messages": _messages}[self.api](self.body))

    @property
    def system(self) -> str | None:
        return "\n".join(entry.text for entry in self._all if entry.kind == "system") or None

    @property
    def entries(self) -> list[Entry]:
        """The transcript, without the system prompt."""
        return [entry for entry in self._all if entry.kind != "system"]

    @property
    def texts(self) -> list[str]:
        """The transcript's messages, calls' arguments and results."""
        return [entry.text for entry in self.entries if entry.kind not in ("reasoning", "media")]

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @property
    def tools(self) -> list[str]:
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools") or ()]

    @property
    def effort(self) -> str | None:
        holder = self.body.get("reasoning") or self.body.get("output_config") or {}
        effort: str | None = self.body.get("reasoning_effort") or holder.get("effort")
        return effort


def body_of(prompt: Prompt) -> Item:
    return {
        "model": prompt.model,
        "instructions": prompt.system,
        "tools": list(prompt.tools),
        "reasoning": {"effort": prompt.effort},
        "input": [item for segment in prompt.transcript.chain() for item in segment.items],
    }


def _content(role: str, content: Json, call_id: str = "") -> Iterator[Entry]:
    kinds: dict[str, Kind] = {"user": "user", "assistant": "assistant", "tool": "result"}
    kind = "system" if role in ("system", "developer") else kinds[role]
    parts: Iterable[Item] = [{"text": content}] if isinstance(content, str) else content or ()
    texts = [part["text"] for part in parts if "text" in part]
    for text in ["\n".join(texts)] if kind == "result" else texts:
        yield Entry(kind, text, call_id)
    yield from (Entry("media", json.dumps(part)) for part in parts if "text" not in part)


def _call(call_id: str, arguments: Json) -> Entry:
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return Entry("call", arguments, call_id)
    return Entry("call", json.dumps(value, ensure_ascii=False), call_id)


def _responses(body: Item) -> Iterator[Entry]:
    yield from _content("system", body.get("instructions"))
    for item in [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]:
        match item.get("type", "message"):
            case "message":
                yield from _content(item["role"], item["content"])
            case "function_call":
                yield _call(item["call_id"], item["arguments"])
            case "function_call_output":
                yield from _content("tool", item["output"], item["call_id"])
            case "reasoning":
                yield Entry("reasoning", item.get("encrypted_content") or "")
            case other:
                raise ValueError(f"unknown item type {other!r}")


def _chat(body: Item) -> Iterator[Entry]:
    for message in body["messages"]:
        for detail in message.get("reasoning_details") or ():
            yield Entry("reasoning", detail.get("signature") or "")
        yield from _content(message["role"], message.get("content"), message.get("tool_call_id", ""))
        for call in message.get("tool_calls") or ():
            yield _call(call["id"], call["function"]["arguments"])


def _messages(body: Item) -> Iterator[Entry]:
    yield from _content("system", body.get("system"))
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            match block["type"]:
                case "tool_use":
                    yield _call(block["id"], block["input"])
                case "tool_result":
                    yield from _content("tool", block.get("content"), block["tool_use_id"])
                case "thinking" | "redacted_thinking":
                    yield Entry("reasoning", block.get("signature") or block.get("data") or "")
                case _:
                    yield from _content(message["role"], [block])
