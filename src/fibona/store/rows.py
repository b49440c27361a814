"""Events to rows and back.

A cell that keeps its own memory sends a slightly longer text each time. So that the journal does not grow with the
square of such a run, a request's items are stored as a change to those of the request before.
"""

import json
from bisect import bisect_left

from fibona.core import events

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
WORTH_SAVING = 200


class Rows:
    """For one run, in order."""

    def __init__(self) -> None:
        self._before = {True: "", False: ""}

    def dump(self, event: events.Event) -> str:
        data = vars(event)
        if isinstance(event, events.Request):
            before, text = self._before[event.plain], _encode(event.items)
            self._before[event.plain] = text
            most = min(len(before), len(text))
            head = bisect_left(range(1, most + 1), True, key=lambda n: before[:n] != text[:n])
            tail = bisect_left(range(1, most - head + 1), True, key=lambda n: before[-n:] != text[-n:])
            if head + tail > WORTH_SAVING:
                data = {**data, "items": {"head": head, "then": text[head : len(text) - tail], "tail": tail}}
        return storable(_encode(data))

    def load(self, kind: str, text: str) -> events.Event:
        data = json.loads(text)
        if kind == events.Request.type:
            before, items = self._before[data["plain"]], data["items"]
            if isinstance(items, dict):
                text = before[: items["head"]] + items["then"] + before[len(before) - items["tail"] :]
                data["items"] = json.loads(text)
            else:
                text = _encode(items)
            self._before[data["plain"]] = text
        return events.TYPES[kind](**data)


def storable(text: str) -> str:
    """SQLite refuses lone surrogates. Within JSON, their escapes read back as they were."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
