"""Checks on what a cell passes to a model. Each item is rebuilt from known fields, so nothing else gets through."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from fibona.core.identity import TOOL_NAME, Self
from fibona.core.records import EFFORTS, Item, Json
from fibona.errors import BadInput

T = TypeVar("T")

# For each content part: the fields that hold or locate its content, and the optional ones.
PARTS = {
    "input_text": (("text",), ()),
    "input_image": (("image_url",), ("detail",)),
    "input_file": (("file_data", "file_url"), ("filename",)),
    "input_audio": (("audio_url",), ()),
}


class Input(NamedTuple):
    items: list[Item]
    #: The wake that it continues, and the text for the placeholder's place.
    parent: int | None
    result: str | None
    #: Left on the first item by `me.news`, `me.recap` and `me.briefing`: how much they told.
    mark: Json


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise BadInput(f"{what} must be of type {kind.__name__}, not {type(value).__name__}.")
    return value


def check_input(given: Json, *, network: bool) -> Input:
    entries = list(given) if isinstance(given, list) else [given]
    if not entries:
        raise BadInput("The input is empty. Pass a string, or a list of strings, content parts and items.")
    first = entries[0] if isinstance(entries[0], dict) else {}
    parent = result = None
    if first.get("type") == "wake":
        parent = expect(entries.pop(0).get("id"), int, "A wake's id")
        result = None if first.get("result") is None else expect(first["result"], str, "A wake's result")
    return Input([check_item(entry, network=network) for entry in entries], parent, result, first.get("mark"))


def check_item(entry: Json, *, network: bool = True) -> Item:
    if isinstance(entry, str):
        entry = {"role": "user", "content": entry}
    if not isinstance(entry, dict):
        raise BadInput(f"An input holds strings, content parts and items, not {type(entry).__name__}. Pass it as text.")
    kind = expect(entry.get("type", "message"), str, "An item's type")
    if kind in PARTS:
        return {"type": "message", "role": "user", "content": [_part(entry, network)]}
    match kind, entry.get("role"):
        case "message", "user":
            return {"type": kind, "role": "user", "content": _parts(entry.get("content"), network)}
        case "message", "assistant":
            said = [{"type": "output_text", "text": _text(part)} for part in _listed(entry.get("content"))]
            return {"type": kind, "role": "assistant", "content": said, **_fields(entry, (), ("id", "phase"))}
        case "message", role:
            raise BadInput(f"A message's role is 'user' or 'assistant', not {role!r}. Pass other data as text.")
        case "function_call", _:
            return {"type": kind, **_fields(entry, ("call_id", "name", "arguments"), ("id",))}
        case "function_call_output", _:
            output = entry.get("output")
            output = output if isinstance(output, str) else _parts(output, network)
            return {"type": kind, **_fields(entry, ("call_id",), ()), "output": output}
        case "reasoning", _:
            return entry  # Sent only if the model itself gave it, in this very place: see `Transcripts.fit`.
        case "wake", _:
            raise BadInput("A continued wake must be the first entry of the input.")
    raise BadInput(
        f"An item of type {kind!r} is not allowed. Use strings, {', '.join(PARTS)}, message, function_call "
        "and function_call_output."
    )


def _fields(entry: Item, required: tuple[str, ...], optional: tuple[str, ...]) -> Item:
    names = [*required, *(name for name in optional if entry.get(name) is not None)]
    return {name: expect(entry.get(name), str, f"The {name!r} of {entry.get('type', 'a message')}") for name in names}


def _listed(content: Json) -> list[Json]:
    return [content] if isinstance(content, str) else expect(content, list, "Content that is not a string")


def _text(part: Json) -> str:
    return expect(part.get("text") if isinstance(part, dict) else part, str, "The text of an assistant message")


def _parts(content: Json, network: bool) -> list[Item]:
    return [_part(part, network) for part in _listed(content)]


def _part(part: Json, network: bool) -> Item:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    kind = expect(expect(part, dict, "A content part").get("type"), str, "A content part's type")
    if kind not in PARTS:
        raise BadInput(f"A content part's type is one of {', '.join(PARTS)}, not {kind!r}.")
    if part.get("file_id") is not None:
        raise BadInput("References to stored files are not allowed. Pass the content as a data URL.")
    sources, optional = PARTS[kind]
    source = next((name for name in sources if name in part), sources[0])
    checked = {"type": kind, **_fields(part, (source,), optional)}
    if source != "text" and not checked[source].startswith("data:"):
        if source == "file_data" or not checked[source].startswith(("http://", "https://")):
            raise BadInput(f"{source!r} must be a URL such as 'data:TYPE;base64,...', not a path or bare bytes.")
        if not network:
            raise BadInput("Remote URLs are not allowed under --no-network. Pass the content as a data URL.")
    return checked


def check_params(given: Mapping[str, Json], me: Self, *, plain: bool) -> tuple[str, dict[str, Json]]:
    """The model to ask, and the parameters to record and send."""
    allowed = ["tools", "text", "reasoning", "max_output_tokens", "model", *(["instructions"] if plain else [])]
    if unknown := [name for name in given if name not in allowed]:
        caller = "call_llm_api" if plain else "call_me"
        raise BadInput(f"{caller} does not take {unknown[0]!r}. It takes only: {', '.join(allowed)}.")
    given = {name: value for name, value in given.items() if value is not None}
    model = given.get("model", me.model)
    if model not in (models := (me.model, *me.allowed_models)):
        raise BadInput(f"The model {model!r} is not allowed, only {', '.join(models)}. The user has --allow-model.")
    params: dict[str, Json] = {}
    if tools := expect(given.get("tools", []), list, "tools"):
        params["tools"] = [_tool(tool) for tool in tools]
    for name, kind in (("instructions", str), ("text", dict), ("max_output_tokens", int)):
        if name in given:
            params[name] = expect(given[name], kind, name)
    if params.get("max_output_tokens", 1) < 1:
        raise BadInput("max_output_tokens must be at least 1.")
    if effort := _effort(expect(given.get("reasoning", {}), dict, "reasoning"), me):
        params["effort"] = effort
    return model, params


def _tool(tool: Json) -> Item:
    if expect(tool, dict, "A tool").get("type", "function") != "function":
        raise BadInput(f"Only tools of type 'function' are allowed, not {tool['type']!r}. Do that work in a cell.")
    checked = {"type": "function", **_fields({**tool, "type": "a tool"}, ("name",), ("description",))}
    if checked["name"] == TOOL_NAME:
        raise BadInput(f"{TOOL_NAME} is the host's tool. Give yours another name.")
    checked["parameters"] = expect(tool.get("parameters") or {"type": "object", "properties": {}}, dict, "parameters")
    if tool.get("strict") is not None:
        checked["strict"] = expect(tool["strict"], bool, "strict")
    return checked


def _effort(reasoning: Item, me: Self) -> str | None:
    asked = reasoning.get("effort") or me.effort
    if set(reasoning) - {"effort"} or asked not in (None, *EFFORTS):
        raise BadInput(f"reasoning takes only 'effort', one of: {', '.join(EFFORTS)}.")
    return max(filter(None, (asked, me.min_effort)), key=EFFORTS.index, default=None)
