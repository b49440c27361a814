"""The Chat Completions format, with the ways in which its many servers carry reasoning.

All of that goes into one item per reply:
`{"type": "reasoning", "message": {FIELD: value}, "calls": {CALL_ID: extra_content}}`.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from fibona.core.records import Item, Json, Prompt
from fibona.errors import BadInput
from fibona.models.catalog import obvious_provider
from fibona.models.reader import CUT_OFF, REFUSED, Delta, Reader, assistant_message, check_items, joined, string
from fibona.models.wire import Turn, Wire, arguments, inline, parts, pick, schema, spoken

_THOUGHTS = ("reasoning_content", "reasoning")
_RETURNED = (*_THOUGHTS, "reasoning_details", "extra_content")
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_AUDIO = {"wav": "wav", "x-wav": "wav", "wave": "wav", "mpeg": "mp3", "mp3": "mp3"}
_FLAWS = {"length": CUT_OFF, "content_filter": REFUSED}


class ChatReader(Reader):
    def __init__(self, show: Callable[[Delta, str], None]) -> None:
        super().__init__(show)
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Item] = []
        self._extra: Json = None
        self._calls: list[Item] = []
        self._finished = False

    def event(self, event: Item) -> None:
        self._take(event, "delta")

    def whole(self, reply: Item) -> None:
        if not reply["choices"]:
            self.fail("the reply has no choices")
        self._take(reply, "message")

    def done(self, marked: bool) -> None:
        # Some servers send no [DONE], and some no reason. Usage comes last of all.
        if marked:
            self.ended = self._finished or bool(self.size)
        else:
            self.ended = self._finished and bool(self.tokens.input)

    def _take(self, chunk: Item, field: str) -> None:
        if chunk.get("usage"):
            self.meter(chunk["usage"], "prompt_tokens", "completion_tokens")
        choice = (chunk.get("choices") or [{}])[0]
        reason = string(choice.get("finish_reason"))
        error = chunk.get("error") or choice.get("error")
        # OpenRouter follows a cut-off reply with an error that only says so again.
        if (error or reason in ("error", "insufficient_system_resource")) and self.flaw != CUT_OFF:
            self.fail(error or f"the reply ended with {reason!r}")
        if not choice.get("index"):
            self._add(choice.get(field) or {}, streamed=field == "delta")
        self._finished = self._finished or bool(reason)
        self.flaw = self.flaw or _FLAWS.get(reason)
        if "malformed_function_call" in reason.lower():
            self.flaw = "The provider could not parse the tool call."

    def _add(self, message: Item, streamed: bool) -> None:
        content = message.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        if message.get("refusal"):
            self.flaw = REFUSED
        thoughts = {name: string(thought) for name, thought in pick(message, *_THOUGHTS).items()}
        for name, thought in thoughts.items():
            self._pieces[name].append(thought)
        self.delta("reasoning", next(filter(None, thoughts.values()), ""))
        if text := self.delta("text", string(content) + string(message.get("refusal"))):
            self._pieces["content"].append(text)
        self._extra = message.get("extra_content") or self._extra
        for detail in message.get("reasoning_details") or ():
            self._add_detail(detail, streamed)
        for fragment in message.get("tool_calls") or ():
            self._add_call(fragment, streamed)
        check_items(len(self._calls) + len(self._details))

    def _add_detail(self, fragment: Item, streamed: bool) -> None:
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(fragment.get("type", ""))
        last = self._details[-1] if self._details else {}
        same = all(last.get(name) == fragment.get(name) for name in ("type", "index"))
        if streamed and field and same and not last.get("signature"):
            text = string(last.pop(field, None)) + string(fragment.get(field))
            last.update({name: value for name, value in fragment.items() if value}, **{field: text})
        else:
            self._details.append({**fragment})

    def _add_call(self, fragment: Item, streamed: bool) -> None:
        index, call_id, function = fragment.get("index"), fragment.get("id"), fragment.get("function") or {}
        call = next((call for call in reversed(self._calls) if index is None or call["index"] == index), None)
        # Gemini gives every call the same index or none, and may give no id: then a second name starts a second call.
        if call and function.get("name") and call.get("name"):
            other_id = call_id and call_id != call.get("id")
            call = None if other_id or (index is None and not call_id) else call
        if call is None or not streamed:
            call = {"index": index, "pieces": []}
            self._calls.append(call)
        for name, value in (("id", call_id), ("name", function.get("name")), ("extra", fragment.get("extra_content"))):
            call[name] = call.get(name) or value
        given = function.get("arguments")
        call["pieces"].append(self.delta("arguments", json.dumps(given) if isinstance(given, dict) else given))

    def items(self) -> Iterator[Item]:
        calls = [self.call(call["id"], call["name"], joined(call["pieces"])) for call in self._calls]
        signed = {
            item["call_id"]: call["extra"] for item, call in zip(calls, self._calls, strict=True) if call["extra"]
        }
        fields: Item = {name: joined(self._pieces[name]) for name in _THOUGHTS}
        fields |= {"reasoning_details": self._details, "extra_content": self._extra}
        fields = {name: value for name, value in fields.items() if value}
        if fields or signed:
            yield {"type": "reasoning", "message": fields, "calls": signed}
        if text := joined(self._pieces["content"]):
            yield assistant_message(text)
        yield from calls


class Chat(Wire):
    field = "messages"
    reader = ChatReader

    @property
    def _maker(self) -> str | None:
        """Whose rules apply. Behind an unknown URL, only the model's name tells."""
        return self.provider or obvious_provider(self.model.rpartition("/")[2])

    def settings(self, prompt: Prompt) -> dict[str, Json]:
        functions = [pick(t, "name", "description", "strict") | {"parameters": schema(t)} for t in prompt.tools]
        text = prompt.text or {}
        return {
            "stream_options": {"include_usage": True},
            "store": False if self.provider == "openai" else None,
            "tools": [{"type": "function", "function": function} for function in functions] or None,
            "parallel_tool_calls": False if functions and self._maker != "gemini" else None,
            "reasoning_effort": prompt.effort,
            # OpenAI's newer models refuse the old name, and many other servers ignore the new one.
            "max_completion_tokens" if self._maker == "openai" else "max_tokens": prompt.max_output_tokens,
            "response_format": _response_format(text["format"]) if text.get("format") else None,
            "verbosity": text.get("verbosity"),
            **self.cache_hints(prompt),
        }

    def encode(self, turn: Turn) -> Iterator[Json]:
        if turn.said:
            yield self._assistant(turn.said)
        # A result holds only text, so whatever else it has follows as the user's.
        media: list[Item] = []
        for item in turn.results:
            content = parts(item["output"])
            media += [part for part in content if part["type"] != "input_text"]
            text = "\n".join(part.get("text", "(attached below)") for part in content)
            yield {"role": "tool", "tool_call_id": item["call_id"], "content": text}
        for content in filter(None, [media, *(parts(item["content"]) for item in turn.told)]):
            plain = len(content) == 1 and content[0]["type"] == "input_text"
            yield {"role": "user", "content": content[0]["text"] if plain else [_part(part) for part in content]}

    def _assistant(self, said: list[Item]) -> Item:
        message: Item = {"role": "assistant", "content": "\n\n".join(spoken(i) for i in said if i["type"] == "message")}
        signed: Item = {}
        calls = []
        for item in said:
            if item["type"] == "reasoning":
                # A cell can forge such an item, so it may set these fields only.
                message |= pick(item.get("message") or {}, *_RETURNED)
                signed |= item.get("calls") or {}
            elif item["type"] == "function_call":
                function = {"name": item["name"], "arguments": arguments(item)}
                calls.append({"id": item["call_id"], "type": "function", "function": function})
        for call in calls:
            if call["id"] in signed:
                call["extra_content"] = signed[call["id"]]
        if calls:
            message |= {"content": message["content"] or None, "tool_calls": calls}
            if self._maker == "gemini":
                calls[0].setdefault("extra_content", _UNSIGNED)
        if self._maker == "deepseek":
            message.setdefault("reasoning_content", "")
        return message


def _response_format(given: Mapping[str, Json]) -> Item:
    if given["type"] != "json_schema":
        return {"type": given["type"]}
    fields = {"name": "output", **pick(given, "name", "description", "schema", "strict")}
    return {"type": "json_schema", "json_schema": fields}


def _part(part: Item) -> Item:
    match part["type"]:
        case "input_text":
            return {"type": "text", "text": part["text"]}
        case "input_image":
            return {"type": "image_url", "image_url": {"url": part["image_url"], **pick(part, "detail")}}
        case "input_file":
            inline(part.get("file_data", ""), "a file")
            return {"type": "file", "file": pick(part, "filename", "file_data")}
    media_type, data = inline(part["audio_url"], "audio")
    encoding = _AUDIO.get(media_type.removeprefix("audio/"))
    if encoding is None:
        raise BadInput(f"This endpoint takes audio as WAV or MP3, not {media_type}. Convert it first.")
    return {"type": "input_audio", "input_audio": {"data": data, "format": encoding}}
