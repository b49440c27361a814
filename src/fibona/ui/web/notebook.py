"""A run as a list of entries: cells, messages and ends of turns.

Reading only sorts events into entries. Highlighting an entry waits until it is in view, and hashing transcripts until
a wake is opened, which is what lets a long run open at once.
"""

import re
from base64 import b64decode
from collections.abc import Iterable
from dataclasses import dataclass, field

from fibona.core import events
from fibona.core.ledger import Ledger
from fibona.core.records import Item, Json, prose
from fibona.core.text import clip
from fibona.core.transcripts import parts
from fibona.store.journal import Reader
from fibona.ui import markup, words
from fibona.ui.escapes import harmless, redrawn
from fibona.ui.web.spending import Spending

# How much an entry shows until the whole is asked for.
TEXT_BYTES, PARTS = 8000, 40
# Not SVG, which can hold a script, and not an address, which would be fetched.
_PICTURE = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,")


@dataclass
class Exchange:
    request: events.Request
    #: The pictures that no earlier request had.
    pictures: list[int]
    reply: events.Reply | None = None
    troubles: list[str] = field(default_factory=list)


#: Of a cell, in order: a stretch of output, a request, a question or its answer, a notice.
Part = list[str] | Exchange | events.Message | events.Notice


@dataclass
class Entry:
    event: events.Event
    #: How many events the run had when this last changed.
    version: int
    parts: list[Part] = field(default_factory=list)
    end: events.CellEnded | None = None


class Notebook:
    def __init__(self, reader: Reader) -> None:
        self.events: list[events.Event] = []
        self.entries: list[Entry] = []
        #: For each cell, its place among the entries.
        self.places: list[int] = []
        self.exchanges: dict[int, Exchange] = {}
        self.spending = Spending()
        self.repairs = 0
        self.started: events.Started
        self._pictures: dict[str, int] = {}
        self._reader, self._ledger, self._applied = reader, Ledger(), 0

    def catch_up(self) -> None:
        for event in self._reader.more():
            self.events.append(event)
            self.spending.count(event)
            self._sort(event)

    def ledger(self) -> Ledger:
        for event in self.events[self._applied :]:
            self._ledger.apply(event)
        self._applied = len(self.events)
        return self._ledger

    def picture_number(self, part: Item) -> int | None:
        return self._pictures.get(part.get("image_url", ""))

    def picture(self, number: int) -> tuple[bytes, str]:
        """Its bytes and its media type."""
        url = list(self._pictures)[number]
        match = _PICTURE.match(url)
        assert match is not None
        return b64decode(url[match.end() :]), match[1]

    def _sort(self, event: events.Event) -> None:
        match event:
            case events.Output():
                cell = self._touch(event.n)
                if cell.parts and isinstance(last := cell.parts[-1], list):
                    last.append(event.text)
                else:
                    cell.parts.append([event.text])
            case events.Request():
                pictures = self._collect(part for item in event.items for part in parts(item))
                self.exchanges[event.number] = Exchange(event, pictures)
                self._touch(event.n).parts.append(self.exchanges[event.number])
            case events.Reply() | events.Lost() | events.Refused():
                exchange = self.exchanges[event.number]
                self._touch(exchange.request.n)
                if isinstance(event, events.Reply):
                    exchange.reply = event
                else:
                    exchange.troubles.append(event.error)
            case events.CellEnded():
                self._touch(event.n).end = event
            case events.Message(kind="question" | "answer"):
                self._touch(-1).parts.append(event)
            case events.Notice(kind="body" | "spawn" | "child") if self._in_cell():
                self._touch(-1).parts.append(event)
            case events.Message(kind="result") | events.Kept():
                pass
            case _:
                if isinstance(event, events.CellStarted):
                    self.places.append(len(self.entries))
                    self.repairs += event.origin == "repair"
                elif isinstance(event, events.Started):
                    self.started = event
                elif isinstance(event, events.Message):
                    self._collect(event.images)
                self.entries.append(Entry(event, len(self.events)))

    def _in_cell(self) -> bool:
        return bool(self.places) and self.entries[self.places[-1]].end is None

    def _touch(self, n: int) -> Entry:
        cell = self.entries[self.places[n]]
        cell.version = len(self.events)
        return cell

    def _collect(self, content: Iterable[Item]) -> list[int]:
        known = len(self._pictures)
        for part in content:
            if _PICTURE.match(url := part.get("image_url", "")):
                self._pictures.setdefault(url, len(self._pictures))
        return list(range(known, len(self._pictures)))

    def show(self, index: int, *, whole: bool = False) -> dict[str, Json]:
        view = _View(self, whole)
        entry = self.entries[index]
        return {"index": index, "type": entry.event.type, **view.entry(entry), "clipped": view.clipped}

    @property
    def language(self) -> str:
        return words.language(self.started.settings)


@dataclass
class _View:
    notebook: Notebook
    whole: bool
    clipped: bool = False

    def entry(self, entry: Entry) -> dict[str, Json]:
        match event := entry.event:
            case events.CellStarted():
                return self._cell(event, entry)
            case events.Started():
                change = [f"a change of self, from {event.former} to {event.identity}"] if event.former else []
                return {"facts": [*words.opening(event), *change], "resumed": event.resumed}
            case events.Message():
                pictures = [n for n in map(self.notebook.picture_number, event.images) if n is not None]
                texts = {"text": self._text(event.text), "about": self._text(event.about)}
                return {"kind": event.kind, **texts, "pictures": pictures}
            case events.Changed():
                return {"files": [[kind, harmless(path)] for path, kind in self._some(list(event.files.items()))]}
            case events.End():
                text = self._text(words.result_text(event.result))
                result = markup.prose(text) if isinstance(event.result, str) else [markup.block(text, "json")]
                return {"status": event.status, "result": [] if event.result is None else result}
            case events.Notice():
                return {"kind": event.kind, "text": self._text(event.text), "run": event.data.get("run")}
        return {}

    def _cell(self, start: events.CellStarted, entry: Entry) -> dict[str, Json]:
        end = entry.end
        result = end.quit["result"] if end and end.quit else None
        return {
            "n": start.n,
            "origin": start.origin,
            "summary": harmless(clip(start.summary, 300)),
            "code": markup.code(self._text(start.code.rstrip()), self.notebook.language),
            "parts": [self._part(part, result) for part in self._some(entry.parts)],
            "took": end and words.duration(end.seconds),
            "failure": end and end.failure,
            "error": end and end.error and self._text(end.error),
        }

    def _part(self, part: Part, result: Json) -> dict[str, Json]:
        if isinstance(part, list):
            return {"type": "output", "text": self._text(redrawn("".join(part)).rstrip())}
        if isinstance(part, events.Message):
            return {"type": part.kind, "text": self._text(part.text)}
        if isinstance(part, events.Notice):
            return {"type": part.type, **self.entry(Entry(part, 0))}
        request, reply = part.request, part.reply
        said = prose(reply.output).strip() if reply and not request.plain else ""
        troubles = [*part.troubles, *([reply.rejected] if reply and reply.rejected else [])]
        return {
            "type": "request",
            "number": request.number,
            "title": title(request),
            "facts": price_of(reply) if reply else [],
            "pictures": part.pictures,
            # A plain answer is also the turn's result, which shows it.
            "said": markup.prose(self._text(said)) if said != result else [],
            "troubles": [self._text(text.partition("\n")[0]) for text in troubles],
        }

    def _text(self, text: str) -> str:
        shown = text if self.whole else clip(text, TEXT_BYTES)
        self.clipped |= shown is not text
        return harmless(shown)

    def _some(self, things: list[Json]) -> list[Json]:
        if self.whole or len(things) <= PARTS:
            return things
        self.clipped = True
        return [*things[: PARTS // 2], *things[-PARTS // 2 :]]


def title(request: events.Request) -> str:
    return f"{'Plain call' if request.plain else 'Wake'} {request.wake}"


def price_of(reply: events.Reply) -> list[str]:
    cached = f" ({reply.usage['cached_tokens']:,} cached)" * bool(reply.usage["cached_tokens"])
    tokens = [f"{reply.usage['input_tokens']:,} tokens in{cached}", f"{reply.usage['output_tokens']:,} out"]
    return [*tokens, *([words.money(reply.cost)] if reply.cost else []), words.duration(reply.seconds)]
