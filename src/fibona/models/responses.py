"""OpenAI's Responses format, which is also the language of transcripts."""

from collections.abc import Callable, Iterator

from fibona.core.records import Item, Json, Prompt
from fibona.models.reader import CUT_OFF, REFUSED, Delta, Reader, assistant_message, check_items, string
from fibona.models.wire import Turn, Wire, arguments, parts, pick, present, schema, spoken

_DELTAS: dict[str, Delta] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "arguments",
}


class ResponsesReader(Reader):
    def __init__(self, show: Callable[[Delta, str], None]) -> None:
        super().__init__(show)
        self._done: list[tuple[int, Item]] = []
        self._listed: list[Item] = []

    def event(self, event: Item) -> None:
        kind = event.get("type")
        if kind in _DELTAS:
            self.delta(_DELTAS[kind], event["delta"])
        elif kind == "response.output_item.done":
            self._done.append((event.get("output_index", len(self._done)), event["item"]))
            check_items(len(self._done))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end({"status": kind.removeprefix("response."), **event["response"]})
        elif kind == "error" or event.get("error"):
            self.fail(event)

    def whole(self, reply: Item) -> None:
        self._end(reply)
        for item in reply["output"]:
            if item["type"] == "message":
                self.delta("text", self._text(item))
            elif item["type"] == "function_call":
                self.delta("arguments", item.get("arguments"))

    def _end(self, response: Item) -> None:
        self.meter(response.get("usage") or {}, "input_tokens", "output_tokens")
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            self.fail(response.get("error") or "the response failed")
        if response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.flaw = REFUSED if reason == "content_filter" else CUT_OFF
        self._listed = response.get("output") or []
        self.ended = True

    def _text(self, message: Item) -> str:
        if any(part["type"] == "refusal" for part in message["content"] or ()):
            self.flaw = REFUSED
        return "".join(string(part.get("text") or part.get("refusal")) for part in message["content"] or ())

    def items(self) -> Iterator[Item]:
        streamed = [item for _, item in sorted(self._done, key=lambda done: done[0])]
        # Some servers send no `done` event for some items.
        for item in streamed if len(streamed) >= len(self._listed) else self._listed:
            labels = {name: string(value) for name, value in pick(item, "id", "phase").items()}
            if item["type"] == "reasoning":
                yield present(item)
            elif item["type"] == "message" and (text := self._text(item)):
                yield assistant_message(text) | labels
            elif item["type"] == "function_call":
                if item.get("status") == "incomplete":
                    self.flaw = self.flaw or CUT_OFF
                yield self.call(item.get("call_id"), item.get("name"), item.get("arguments")) | pick(labels, "id")


class Responses(Wire):
    field = "input"
    reader = ResponsesReader

    def settings(self, prompt: Prompt) -> dict[str, Json]:
        # Left unsaid, `strict` is on, and the provider rewrites the schema.
        tools = [{**tool, "parameters": schema(tool), "strict": bool(tool.get("strict"))} for tool in prompt.tools]
        return {
            "store": False,
            "tools": tools or None,
            "parallel_tool_calls": False if tools else None,
            "reasoning": {"effort": prompt.effort} if prompt.effort else None,
            "max_output_tokens": prompt.max_output_tokens,
            "text": dict(prompt.text) if prompt.text else None,
            **self.cache_hints(prompt),
        }

    def opening(self, system: str) -> list[Json]:
        # Not `instructions`, which GPT-6.2 places after the input, where it is never cached.
        return [{"type": "message", "role": "system", "content": system}]

    def encode(self, turn: Turn) -> Iterator[Json]:
        # Nothing is stored, so reasoning that holds only an id refers to nothing.
        said = [i for i in turn.said if i["type"] != "reasoning" or i.get("encrypted_content") or i.get("content")]
        if not any(item.get("encrypted_content") for item in said):
            # DeepSeek refuses anything between two unanswered calls. Signed items must stay as they came.
            said.sort(key=lambda item: item["type"] == "function_call")
        reasoned = False
        for item in said:
            # An id ties an item to the reasoning before it, and is refused without it.
            tie = pick(item, "id") if reasoned else {}
            if item["type"] == "reasoning":
                reasoned = True
                yield item
            elif item["type"] == "function_call":
                yield pick(item, "type", "call_id", "name") | {"arguments": arguments(item)} | tie
            elif tie:
                content = [{"type": "output_text", "text": spoken(item), "annotations": []}]
                yield pick(item, "type", "role", "phase") | {"content": content, "status": "completed"} | tie
            else:
                yield pick(item, "type", "role", "phase") | {"content": spoken(item)}
        for item in turn.results:
            output = item["output"]
            yield pick(item, "type", "call_id") | {"output": output if isinstance(output, str) else _content(output)}
        for item in turn.told:
            yield {"type": "message", "role": "user", "content": _content(item["content"])}


def _content(given: list[Item]) -> list[Item]:
    return [{"detail": "auto", **part} if part["type"] == "input_image" else part for part in parts(given)]
