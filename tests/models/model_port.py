"""Drives a model as the self does. Imported as `models.model_port`."""

from contextlib import closing, contextmanager
from typing import NamedTuple

import pytest

from fibona.core.cancel import Cancel
from fibona.core.records import Prompt, Segment, user_message
from fibona.models import APIS, connect
from fibona.testing import ScriptedEndpoint

every_api = pytest.mark.parametrize("api", APIS)

TOOL = {
    "type": "function",
    "name": "set_next_cell",
    "description": "Set the next cell.",
    "parameters": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
}


class Lost(NamedTuple):
    error: str
    usage: dict
    cost: float | None
    wait: float | None


class Log:
    def __init__(self):
        self.deltas = {"text": "", "reasoning": "", "arguments": ""}
        self.losses = []

    def delta(self, kind, text):
        self.deltas[kind] += text

    def lost(self, *loss):
        self.losses.append(Lost(*loss))


def transcript(*segments, tokens=100):
    last = None
    for items in segments:
        last = Segment(last, [user_message(items)] if isinstance(items, str) else items, tokens)
    return last


def ask(model, /, segment=None, log=None, cancel=None, **fields):
    fields = {"model": model.name, "system": "Be brief.", "tools": [TOOL], **fields}
    return model.complete(Prompt(transcript=segment or transcript("Go."), **fields), log or Log(), cancel or Cancel())


def endpoint_at(url, api="chat", model="scripted", environ=None, **options):
    environ = {"FIBONA_BACKOFF": "0", **(environ or {})}
    return closing(connect(model=model, base_url=url, api=api, environ=environ, **options))


@contextmanager
def served(replies, api="chat", server=None, **options):
    with ScriptedEndpoint(replies, **(server or {})) as endpoint, endpoint_at(endpoint.url, api, **options) as model:
        yield endpoint, model


def call(call_id, arguments="{}"):
    return {"type": "function_call", "call_id": call_id, "name": "set_next_cell", "arguments": arguments}


def result(call_id, output="ok"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def said(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def shown(*parts):
    return {"type": "message", "role": "user", "content": list(parts)}


def calls_in(output):
    return [item for item in output if item["type"] == "function_call"]


def results_for(output):
    return [result(item["call_id"]) for item in calls_in(output)]
