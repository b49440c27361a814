"""A scripted reply as each wire format would send it, whole or as a stream.

Shares no code with `fibona.models`, so that the two check each other.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from fibona.core.records import Item, Usage
from fibona.testing.rules import REASONED
from fibona.testing.script import Reply


class Answer(NamedTuple):
    reply: Reply
    n: int
    model: str
    usage: Usage
    #: Of the reply's reasoning.
    signature: str

    def whole(self, api: str) -> bytes:
        return json.dumps(_FORMATS[api][0](self)).encode()

    def stream(self, api: str) -> bytes:
        """Lacks its ending if the reply is to break."""
        whole, stream, ending = _FORMATS[api]
        events = list(stream(whole(self)))
        broken = self.reply.ending in ("cut stream", "stall", "error")
        if broken:
            del events[ending:]
        if self.reply.ending == "error":
            events.append({"type": "error", "error": {"type": self.reply.error, "message": self.reply.error}})
        if api == "chat":
            lines = [f"data: {json.dumps(event)}\n\n" for event in events] + ["data: [DONE]\n\n"] * (not broken)
        else:
            numbered = [e | {"sequence_number": i} for i, e in enumerate(events)] if api == "responses" else events
            lines = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in numbered]
        return "".join(lines).encode()

    def calls(self) -> Iterator[tuple[str, str, str]]:
        for index, (name, arguments) in enumerate(self.reply.calls):
            yield f"call_{self.n}_{index}", name, arguments

    def openai_usage(self, input_name: str, output_name: str) -> Item | None:
        given, output = self.usage["input_tokens"], self.usage["output_tokens"]
        usage = {
            input_name: given,
            f"{input_name}_details": {"cached_tokens": self.usage["cached_tokens"], "cache_write_tokens": 0},
            output_name: output,
            f"{output_name}_details": {"reasoning_tokens": 0},
            "total_tokens": given + output,
        }
        return usage | ({} if self.reply.cost is None else {"cost": self.reply.cost}) if self.reply.metered else None


def _halves(text: str) -> list[str]:
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _response(answer: Answer) -> Item:
    reply = answer.reply
    tie = REASONED if reply.reasoning else ""
    output: list[Item] = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.append(
            {"type": "reasoning", "id": f"rs_{answer.n}", "summary": summary, "encrypted_content": answer.signature}
        )
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        labels = {"id": f"msg_{answer.n}{tie}", "status": "completed"}
        output.append({"type": "message", "role": "assistant", "content": content, **labels})
    for call_id, name, arguments in answer.calls():
        labels = {"id": f"fc_{call_id}{tie}", "call_id": call_id}
        output.append({"type": "function_call", "name": name, "arguments": arguments, **labels})
    reason = {"cut off": "max_output_tokens", "refused": "content_filter"}.get(reply.ending)
    return {
        "id": f"resp_{answer.n}",
        "object": "response",
        "model": answer.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": output,
        "usage": answer.openai_usage("input_tokens", "output_tokens"),
    }


def _response_events(response: Item) -> Iterator[Item]:
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        added = {"type": "response.output_item.added", "output_index": index}
        if item["type"] == "message":
            kind, text, place = "output_text", item["content"][0]["text"], place | {"content_index": 0, "logprobs": []}
            yield added | {"item": item | {"content": []}}
            yield {"type": "response.content_part.added", "part": item["content"][0] | {"text": ""}, **place}
        elif item["type"] == "reasoning":
            kind, text, place = "reasoning_summary_text", item["summary"][0]["text"], place | {"summary_index": 0}
            yield added | {"item": item | {"summary": [], "encrypted_content": "partial"}}
        else:
            kind, text = "function_call_arguments", item["arguments"]
            yield added | {"item": item | {"arguments": ""}}
        yield from ({"type": f"response.{kind}.delta", "delta": half, **place} for half in _halves(text))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _completion(answer: Answer) -> Item:
    reply = answer.reply
    message: Item = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        detail = {"type": "reasoning.text", "index": 0, "text": reply.reasoning, "signature": answer.signature}
        message |= {"reasoning": reply.reasoning, "reasoning_details": [detail]}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in answer.calls()
        ]
    usual = "tool_calls" if reply.calls else "stop"
    reason = {"cut off": "length", "refused": "content_filter"}.get(reply.ending, usual)
    return {
        "id": f"chatcmpl-{answer.n}",
        "object": "chat.completion",
        "created": 0,
        "model": answer.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": answer.openai_usage("prompt_tokens", "completion_tokens"),
    }


def _completion_chunks(completion: Item) -> Iterator[Item]:
    choice = completion["choices"][0]
    message = choice["message"]
    deltas: list[Item] = [{"role": "assistant"}]
    for detail in message.get("reasoning_details", ()):
        label = {"type": detail["type"], "index": 0}
        deltas += [{"reasoning": h, "reasoning_details": [label | {"text": h}]} for h in _halves(detail["text"])]
        deltas.append({"reasoning_details": [label | {"signature": detail["signature"]}]})
    deltas += [{"content": half} for half in _halves(message["content"] or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        fragments = [call | {"function": call["function"] | {"arguments": ""}}]
        fragments += [{"function": {"arguments": half}} for half in _halves(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **fragment}]} for fragment in fragments]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield chunk | {"choices": [], "usage": completion["usage"]}


def _message(answer: Answer) -> Item:
    reply, usage = answer.reply, answer.usage
    content: list[Item] = []
    if reply.reasoning:
        content.append({"type": "thinking", "thinking": reply.reasoning, "signature": answer.signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call_id, name, arguments in answer.calls():
        # A stream carries the text as it is, which need not be JSON.
        given = arguments if reply.streamed else _object(arguments)
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": given})
    counts = {
        "input_tokens": usage["input_tokens"] - usage["cached_tokens"],
        "cache_read_input_tokens": usage["cached_tokens"],
        "output_tokens": usage["output_tokens"],
    }
    usual = "tool_use" if reply.calls else "end_turn"
    return {
        "id": f"msg_{answer.n}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": content,
        "stop_reason": {"cut off": "max_tokens", "refused": "refusal"}.get(reply.ending, usual),
        "usage": counts if reply.metered else {},
    }


def _object(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except ValueError:
        return {}


def _message_events(message: Item) -> Iterator[Item]:
    usage = message["usage"]
    start = {"content": [], "stop_reason": None, "usage": usage and usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | start}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty: Item = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(block["input"])]
        else:
            empty = {name: "" for name in block if name != "type"}
            pieces = {name: [block[name]] if name == "signature" else _halves(block[name]) for name in empty}
            deltas = [{"type": f"{name}_delta", name: piece} for name in empty for piece in pieces[name]]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


#: The whole reply, its events, and where the events that end it begin.
_FORMATS = {
    "responses": (_response, _response_events, -1),
    "chat": (_completion, _completion_chunks, -2),
    "messages": (_message, _message_events, -2),
}
