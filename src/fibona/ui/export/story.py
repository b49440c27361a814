"""A run as a reader meets it: what was said, each cell whole, and how each turn ended."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fibona.core import events
from fibona.core.records import Item, prose
from fibona.core.transcripts import parts
from fibona.ui import words
from fibona.ui.escapes import harmless, redrawn

SPEAKERS = {"task": "Task", "steer": "User", "answer": "User", "question": "Question", "result": "Result"}
ORIGINS = {"user": "The user's own code"}
TITLE_CHARACTERS = 90
# Not SVG, which can hold scripts, and no address that a viewer would fetch.
_IMAGE = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,([A-Za-z0-9+/]+=*)")


class Image(NamedTuple):
    type: str
    data: str

    @property
    def url(self) -> str:
        return f"data:{self.type};base64,{self.data}"


class Said(NamedTuple):
    speaker: str
    text: str
    images: Sequence[Image] = ()


class Note(NamedTuple):
    """`status` is set on the one that ends a turn."""

    text: str
    status: str = ""


@dataclass
class Cell:
    start: events.CellStarted
    end: events.CellEnded | None = None
    pieces: list[str] = field(default_factory=list)
    #: Those that it showed to a model.
    images: list[Image] = field(default_factory=list)
    requests: int = 0

    @property
    def title(self) -> str:
        return one_line(self.start.summary or ORIGINS.get(self.start.origin, ""))

    @property
    def output(self) -> str:
        return redrawn("".join(self.pieces))

    @property
    def failure(self) -> str | None:
        return self.end.failure if self.end else "has not ended"

    @property
    def error(self) -> str:
        return (self.end and self.end.error) or ""

    @property
    def facts(self) -> list[str]:
        took = [words.duration(self.end.seconds)] if self.end else []
        return [*([words.counted(self.requests, "request")] if self.requests else []), *took]


def one_line(text: str, limit: int = 300) -> str:
    line = " ".join(harmless(text[: 10 * limit]).split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


class Story:
    def __init__(self, past: Sequence[events.Event]) -> None:
        start = past[0]
        assert isinstance(start, events.Started)
        self.run = start.run
        self.language = words.language(start.settings)
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(start.time))
        self.facts = [f"run {start.run}", one_line(start.model), f"sandbox {start.sandbox}", when]
        self.title = ""
        self.entries: list[Said | Note | Cell] = []
        self._cells: list[Cell] = []
        self._shown: set[str] = set()
        for event in past:
            self._add(event)
        self.title = self.title or f"Run {start.run}"
        if self._cells and self._cells[-1].start.origin != "user" and not isinstance(past[-1], events.End):
            self.entries.append(Note("The run had not ended when it was exported."))

    def _add(self, event: events.Event) -> None:
        match event:
            case events.CellStarted():
                self._cells.append(Cell(event))
                self.entries.append(self._cells[-1])
            case events.Output():
                self._cells[event.n].pieces.append(event.text)
            case events.CellEnded():
                self._cells[event.n].end = event
            case events.Request():
                self._cells[event.n].requests += 1
                self._cells[event.n].images += self._new_images(part for item in event.items for part in parts(item))
            case events.Reply(plain=False):
                if text := prose(event.output).strip():
                    self.entries.append(Said("Agent", text))
                if event.rejected:
                    self.entries.append(Note(event.rejected.partition("\n")[0]))
            case events.Message():
                self._hear(event)
            case events.Started(resumed=True):
                change = f" {words.change_of_self(event)}" * bool(event.former)
                self.entries.append(Note(f"Resumed with {event.model}.{change}"))
            case events.Notice():
                self.entries.append(Note(event.text))
            case events.Changed():
                self.entries.append(Note("\n".join(words.changes(event))))
            case events.End():
                self.entries.append(Note(" · ".join([event.status, *words.figures(event)]), event.status))

    def _hear(self, message: events.Message) -> None:
        if message.kind == "task":
            self.title = self.title or one_line(message.text, TITLE_CHARACTERS)
        if message.kind == "result" and self.entries[-1:] == [Said("Agent", message.text)]:
            self.entries.pop()  # In a chat, the last words are the result.
        if message.kind != "result" or message.text != "null":
            text = "\n\n".join(filter(None, [message.text, message.about]))
            self.entries.append(Said(SPEAKERS[message.kind], text, self._new_images(message.images)))

    def _new_images(self, content: Iterable[Item]) -> list[Image]:
        """An input that a cell builds by hand sends the same image again and again."""
        found = []
        for url in (part["image_url"] for part in content if part["type"] == "input_image"):
            if url not in self._shown and (match := _IMAGE.fullmatch(url)):
                self._shown.add(url)
                found.append(Image(match[1], match[2]))
        return found
