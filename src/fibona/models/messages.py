"""Anthropic's Messages format. A thinking block travels as `{"type": "reasoning", "block": BLOCK}`."""

import json
import re
from binascii import a2b_base64, crc32
from collections import defaultdict
from collections.abc import Callable, Iterator

from fibona.core.records import Item, Json, Prompt
from fibona.errors import BadInput
from fibona.models.reader import (
    CUT_OFF,
    REFUSED,
    Delta,
    Reader,
    Tokens,
    assistant_message,
    check_items,
    count,
    joined,
    string,
)
from fibona.models.wire import Turn, Wire, arguments, goes_on, inline, parts, pick, present, schema, spoken

_THINKING = ("thinking", "redacted_thinking")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_SHOWN: dict[str, Delta] = {"text": "text", "thinking": "reasoning", "partial_json": "arguments"}
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 28672}
_FLAWS = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": "The reply was cut off because the context window is full.",
    "refusal": REFUSED,
    "schema_enforcement_failed": "The reply did not fit its schema.",
}


class MessagesReader(Reader):
    def __init__(self, show: Callable[[Delta, str], None]) -> None:
        super().__init__(show)
        self._blocks: dict[int, tuple[Item, defaultdict[str, list[str]]]] = {}
        self._usage: Item = {}

    def event(self, event: Item) -> None:
        match event.get("type"):
            case "message_start":
                self.whole({"content": [], **event["message"]})
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                _, pieces = self._blocks[event["index"]]
                for name, piece in pick(event["delta"], *_SHOWN, "signature").items():
                    pieces[name].append(self.delta(_SHOWN[name], piece) if name in _SHOWN else piece)
            case "message_delta":
                self._progress(event["delta"], event.get("usage"))
            case "message_stop":
                self.ended = True
            case "error":
                self.fail(event)

    def whole(self, reply: Item) -> None:
        for index, block in enumerate(reply["content"] or ()):
            self._start(index, block)
        self._progress(reply, reply.get("usage"))

    def _start(self, index: int, block: Item) -> None:
        self._blocks[index] = block, defaultdict(list)
        check_items(len(self._blocks))
        self.delta("reasoning", block.get("thinking"))
        self.delta("text", block.get("text"))
        self.delta("arguments", json.dumps(block["input"]) if block.get("input") else "")

    def _progress(self, message: Item, usage: Item | None) -> None:
        self.flaw = _FLAWS.get(message.get("stop_reason", ""), self.flaw)
        names = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"
        self._usage |= pick(usage or {}, *names)
        fresh, cached, written, output = (count(self._usage.get(name)) for name in names)
        self.tokens = Tokens(fresh + cached + written, cached, written, output)

    def items(self) -> Iterator[Item]:
        for start, pieces in self._blocks.values():
            block = start | {name: joined([string(start.get(name)), *more]) for name, more in pieces.items()}
            if block["type"] in _THINKING:
                yield {"type": "reasoning", "block": block}
            elif block["type"] == "text" and block["text"]:
                yield assistant_message(block["text"])
            elif block["type"] == "tool_use":
                yield self.call(block.get("id"), block["name"], block.get("partial_json") or block.get("input") or {})


class Messages(Wire):
    field = "messages"
    reader = MessagesReader

    def headers(self, key: str | None) -> dict[str, str]:
        # The newer version refuses sampling parameters.
        sampling = pick(self.params, "temperature", "top_p", "top_k")
        headers = {"anthropic-version": "2023-06-01" if sampling else "2026-10-21"}
        if key:
            headers["x-api-key"] = key
        # Compatible servers differ in which of the two they read.
        return headers if self.provider == "anthropic" else headers | super().headers(key)

    def opening(self, system: str) -> list[Json]:
        return []

    def settings(self, prompt: Prompt) -> dict[str, Json]:
        tools = [pick(tool, "name", "description") | {"input_schema": schema(tool)} for tool in prompt.tools]
        for ours, given in zip(tools, prompt.tools, strict=True):
            if given.get("strict"):
                ours["strict"] = True
        version = _claude_version(self.model)
        cap = prompt.max_output_tokens or self.params.get("max_tokens") or _default_cap(version, prompt.effort)
        thinking, effort = _thinking(version, prompt.effort, cap)
        caches = goes_on(prompt) and (version is not None or self.provider in ("anthropic", ""))
        return {
            "max_tokens": cap,
            "system": prompt.system or None,
            "tools": tools or None,
            "tool_choice": {"type": "auto", "disable_parallel_tool_use": True} if tools else None,
            "thinking": thinking,
            "output_config": present({"effort": effort, "format": _format(prompt)}) or None,
            "cache_control": {"type": "ephemeral"} if caches else None,
        }

    def encode(self, turn: Turn) -> Iterator[Json]:
        if said := [block for item in turn.said if (block := _said(item))]:
            yield {"role": "assistant", "content": said}
        told = [
            {"type": "tool_result", "tool_use_id": _id(item), "content": [_part(p) for p in parts(item["output"])]}
            for item in turn.results
        ]
        told += [_part(part) for item in turn.told for part in parts(item["content"])]
        if told:
            yield {"role": "user", "content": told}


def _claude_version(model: str) -> tuple[int, int] | None:
    found = re.search(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d\d?)(?!\d))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else None


def _default_cap(version: tuple[int, int] | None, effort: str | None) -> int:
    """The format needs one. Too high is a 400, and a local server counts it against the window."""
    if version is None or version < (3, 7):
        return 4096 if version == (3, 0) else 8192
    return 64_000 if version >= (4, 5) and effort in ("xhigh", "max") else 32_000


def _thinking(version: tuple[int, int] | None, effort: str | None, cap: int) -> tuple[Item | None, str | None]:
    if effort is None:
        return None, None
    if effort == "none":
        return {"type": "disabled"}, None
    if version is None or version >= (4, 6):
        return {"type": "adaptive", "display": "summarized"}, "low" if effort == "minimal" else effort
    if cap <= _BUDGETS["minimal"]:
        raise BadInput("This model thinks for at least 1,024 tokens. Pass a higher max_output_tokens.")
    return {"type": "enabled", "budget_tokens": max(_BUDGETS["minimal"], min(_BUDGETS[effort], cap * 9 // 10))}, None


def _format(prompt: Prompt) -> Item | None:
    given = (prompt.text or {}).get("format") or {"type": "text"}
    if given["type"] == "text":
        return None
    if given["type"] != "json_schema":
        raise BadInput(f"This endpoint has no {given['type']} format. Pass a json_schema instead.")
    return {"type": "json_schema", "schema": given["schema"]}


def _id(item: Item) -> str:
    """Other providers, and cells, use characters that Anthropic refuses."""
    given: str = item["call_id"]
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", given)
    return safe if safe and safe == given else f"{safe}_{crc32(ascii(given).encode()):x}"


def _said(item: Item) -> Item | None:
    if item["type"] == "message":
        return {"type": "text", "text": spoken(item)}
    if item["type"] == "function_call":
        return {"type": "tool_use", "id": _id(item), "name": item["name"], "input": json.loads(arguments(item))}
    # A cell can forge such an item, so it may hold thinking only.
    block: Item = item.get("block") or {}
    return block if block.get("type") in _THINKING else None


def _part(part: Item) -> Item:
    match part["type"]:
        case "input_text":
            return {"type": "text", "text": part["text"]}
        case "input_image" if not part["image_url"].startswith("data:"):
            return {"type": "image", "source": {"type": "url", "url": part["image_url"]}}
        case "input_image":
            media_type, data = inline(part["image_url"], "an image")
            if media_type not in _IMAGES:
                raise BadInput(f"This endpoint takes PNG, JPEG, GIF and WebP images, not {media_type}. Convert it.")
            return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
        case "input_file":
            return present({"type": "document", "source": _document(part), "title": part.get("filename") or None})
    raise BadInput("This endpoint takes no audio. Transcribe it, and pass the text.")


def _document(part: Item) -> Item:
    if "file_url" in part:
        return {"type": "url", "url": part["file_url"]}
    media_type, data = inline(part["file_data"], "a file")
    if media_type == "application/pdf":
        return {"type": "base64", "media_type": media_type, "data": data}
    try:
        return {"type": "text", "media_type": "text/plain", "data": a2b_base64(data).decode()}
    except ValueError:
        raise BadInput(f"This endpoint takes PDF and text files, not {media_type}. Extract the text.") from None
