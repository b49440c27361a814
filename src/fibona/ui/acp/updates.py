"""Events as updates for an editor: words as messages, and each cell as a tool call."""

from collections.abc import Iterator

from acp import schema

from fibona.core import events
from fibona.core.records import prose
from fibona.core.text import clip
from fibona.ui import words
from fibona.ui.escapes import harmless
from fibona.ui.export.markdown import fenced, passage
from fibona.ui.export.story import Cell, Note

Message = schema.UserMessageChunk | schema.AgentMessageChunk | schema.AgentThoughtChunk
Update = Message | schema.ToolCallStart | schema.ToolCallProgress
# Each update replaces all of a call's content, so it must stay small.
OUTPUT_BYTES = 16_000


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=harmless(text))


class Updates:
    def __init__(self, *, past: bool = False) -> None:
        """The `past` has the user's words too, which the editor shows by itself while they are new."""
        self._past = past
        self._run, self._language = "", "python"
        self._cell: Cell | None = None
        self._streamed = False
        self._said = ""

    def of(self, event: events.Event) -> Iterator[Update]:
        match event:
            case events.Started():
                self._run, self._language = event.run, words.language(event.settings)
                yield self._note(" · ".join(words.opening(event)))
            case events.Message(kind="question" | "result"):
                if event.text not in (self._said, "null"):
                    yield self._say(f"{event.text or 'The agent asks for input.'}\n\n")
            case events.Message() if self._past:
                yield schema.UserMessageChunk(content=_text(event.text))
            case events.CellStarted():
                self._cell, self._said = Cell(event), ""
                yield schema.ToolCallStart(
                    tool_call_id=f"cell-{event.n}",
                    title=self._cell.title or f"Cell {event.n}",
                    kind="execute",
                    status="in_progress",
                    content=[*self._content(self._cell)],
                    raw_input={"code": harmless(event.code)},
                )
            case events.Output() if self._cell:
                self._cell.pieces.append(event.text)
                if not self._past:
                    yield self._progress(self._cell)
            case events.CellEnded() if self._cell:
                self._cell.end = event
                yield self._progress(self._cell)
            case events.Delta(plain=False, kind="text"):
                self._streamed = True
                yield self._say(event.text)
            case events.Delta(plain=False, kind="reasoning"):
                yield schema.AgentThoughtChunk(content=_text(event.text))
            case events.Reply(plain=False):
                self._said = prose(event.output).strip()
                if self._said:
                    yield self._say(f"{'' if self._streamed else self._said}\n\n")
                self._streamed = False
            case events.Lost() if event.wait is not None:
                yield self._note(words.retry(event.error, event.wait))
            case events.Notice():
                yield self._note(event.text)
            case events.Changed():
                yield self._note(clip("\n".join(words.changes(event)), 2000))

    def _say(self, text: str) -> Update:
        return schema.AgentMessageChunk(content=_text(text))

    def _note(self, text: str) -> Update:
        return self._say(f"{passage(Note(text))}\n\n")

    def _progress(self, cell: Cell) -> Update:
        return schema.ToolCallProgress(
            tool_call_id=f"cell-{cell.start.n}",
            status="in_progress" if cell.end is None else "failed" if cell.failure else "completed",
            content=[*self._content(cell)],
        )

    def _content(self, cell: Cell) -> Iterator[schema.ContentToolCallContent]:
        results = (clip(text, OUTPUT_BYTES, f"in `fibona show {self._run}`") for text in (cell.output, cell.error))
        for text in [fenced(cell.start.code, self._language), *(fenced(text) for text in results if text.strip())]:
            yield schema.ContentToolCallContent(content=_text(text))
