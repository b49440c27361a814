"""What never changes during a run: the prompt, the tool, the model and the lowest effort."""

import json
import os
from hashlib import sha256
from typing import NamedTuple

from fibona import __version__
from fibona.core.records import Item, Json, Submission

TOOL_NAME = "set_next_cell"
TOOL: Item = {
    "type": "function",
    "name": TOOL_NAME,
    "description": "Set the cell that runs next. The cell must call call_me(...) or quit(...).",
    "parameters": {
        "type": "object",
        "properties": {
            "code": {"type": "string", "description": "The cell's source."},
            "summary": {"type": "string", "description": "What it does, in a few words."},
        },
        "required": ["code", "summary"],
        "additionalProperties": False,
    },
}

with open(os.path.join(os.path.dirname(__file__), "prompt.md"), encoding="utf-8") as _file:
    PROMPT = _file.read()


def submitted(item: Item) -> Submission | None:
    """The cell in a well-formed call of the host's tool; None for any other item."""
    if item["type"] != "function_call" or item["name"] != TOOL_NAME:
        return None
    try:
        arguments = json.loads(item["arguments"])
    except (ValueError, RecursionError):
        return None
    match arguments:
        case {"code": str(code)}:
            return Submission(code, str(arguments.get("summary") or ""), "model")
    return None


class Language(NamedTuple):
    """How the self speaks to one runtime."""

    #: The prompt's closing line on what cells are written in.
    about: str
    #: The prompt's three cells: look, finish, ask.
    examples: str
    repair_cell: str


class Self(NamedTuple):
    model: str
    language: Language
    prompt: str = PROMPT
    effort: str | None = None
    min_effort: str | None = None
    allowed_models: tuple[str, ...] = ()
    #: The operator's own request parameters, which the model layer sends.
    params: dict[str, Json] = {}  # noqa: RUF012
    has_user: bool = False
    #: In a chat, a reply in prose can end the turn.
    chat: bool = False

    def system(self) -> str:
        user = "The user can answer `input`." if self.has_user else "No user can answer `input`: decide alone."
        end = "If words are the whole answer, reply without a call." if self.chat else "Only `quit` ends the task."
        body = self.prompt.replace("{examples}", self.language.examples).rstrip()
        return f"{body}\n\n{self.language.about} {user} {end}"

    def identity(self) -> str:
        facts = [self.prompt, TOOL, __version__, self.model, self.min_effort, self.params]
        return sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
