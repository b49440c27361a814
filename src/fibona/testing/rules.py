"""What real providers refuse, in their words, and how they count tokens."""

import hashlib
import json
from collections.abc import Iterator
from typing import NamedTuple

from fibona.core.records import Item
from fibona.testing.request import Request

_MEDIA_TOKENS = 800
#: Ends the id of a Responses item that came after reasoning.
REASONED = "_r"


class Prefix(NamedTuple):
    """The start of a request. Reasoning that follows it is signed with its digest."""

    digest: str
    tokens: int


def prefixes(request: Request) -> list[Prefix]:
    """One before each entry of the transcript, and one for the whole request."""
    head = json.dumps([request.model, request.system, request.body.get("tools")])
    running = hashlib.blake2b(head.encode(), digest_size=12)
    found = [Prefix(running.hexdigest(), len(head) // 4)]
    for entry in request.entries:
        running.update(ascii(tuple(entry)).encode())
        tokens = _MEDIA_TOKENS if entry.kind == "media" else len(entry.text) // 4 + 1
        found.append(Prefix(running.hexdigest(), found[-1].tokens + tokens))
    return found


def too_long(api: str, tokens: int, window: int) -> str:
    if api == "messages":
        return f"prompt is too long: {tokens} tokens > {window} maximum"
    return f"This model's maximum context length is {window} tokens. However, you requested {tokens} tokens."


def objections(request: Request, before: list[Prefix]) -> Iterator[str]:
    entries = request.entries
    if not entries:
        yield "At least one message is required."
    try:
        json.dumps(request.body, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        yield "The request body is not valid JSON: it has a lone surrogate, or a number that is not finite."
    unanswered: list[str] = []
    answering = False
    for index, entry in enumerate(entries):
        if entry.kind == "result":
            if entry.call_id not in unanswered:
                yield f"No tool call found for function call output with call_id {entry.call_id}."
                return
            unanswered.remove(entry.call_id)
            answering = bool(unanswered)
        elif unanswered and entry.kind != "media" and (answering or entry.kind == "user"):
            break
        elif entry.kind == "call":
            if entry.call_id in unanswered or not entry.call_id:
                yield "Tool call ids must be unique and not empty."
            if not _is_object(entry.text):
                yield f"The arguments of tool call {entry.call_id} are not a JSON object."
            unanswered.append(entry.call_id)
        elif entry.kind == "reasoning":
            if index + 1 == len(entries) or entries[index + 1].kind not in ("assistant", "call", "reasoning"):
                yield "Item of type 'reasoning' was provided without its required following item."
            if entry.text != before[index].digest:
                yield "Invalid signature in thinking block: the block is bound to a different conversation."
        elif request.api == "messages" and entry.kind != "media" and not entry.text.strip():
            yield "messages: text content blocks must be non-empty"
    if unanswered:
        yield f"No tool output found for tool call {unanswered[0]}."
    yield from {"responses": _responses, "chat": _chat, "messages": _messages}[request.api](request.body)


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _responses(body: Item) -> Iterator[str]:
    reasoned = False
    previous: Item = {}
    for item in [] if isinstance(body["input"], str) else body["input"]:
        if item.get("type") == "reasoning":
            reasoned = True
        elif item.get("role") == "user" or item.get("type") == "function_call_output":
            reasoned = False
        elif item.get("id", "").endswith(REASONED) and not reasoned:
            yield f"Item '{item['id']}' was provided without its required 'reasoning' item."
        if "deepseek" in body["model"] and previous.get("type") == "function_call" and "call_id" not in item:
            yield f"No tool output found for tool call {previous['call_id']}."
        previous = item


def _chat(body: Item) -> Iterator[str]:
    for message in body["messages"]:
        calls = message.get("tool_calls")
        if message["role"] == "assistant" and not (calls or message.get("content")):
            yield "Invalid assistant message: content or tool_calls must be set."
        if message["role"] == "tool" and not isinstance(message["content"], str):
            yield from ("Tool messages hold only text." for part in message["content"] if part["type"] != "text")
        if calls and body["model"].startswith("deepseek") and "reasoning_content" not in message:
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
        if calls and body["model"].startswith("gemini") and "extra_content" not in calls[0]:
            yield "Function call is missing a thought_signature in functionCall parts."


def _messages(body: Item) -> Iterator[str]:
    if "max_tokens" not in body:
        yield "max_tokens: Field required"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: forcing a tool is not supported for this model."
    for message in body["messages"]:
        if not message["content"] or message["role"] not in ("user", "assistant"):
            yield "messages: each must be the user's or the assistant's, with non-empty content."
