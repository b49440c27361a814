"""A run as lines of text, live or from the journal: coloured on a terminal, plain in a pipe."""

from __future__ import annotations

import os
from collections import deque
from typing import TextIO

from fibona.core import events
from fibona.core.records import prose
from fibona.ui import words
from fibona.ui.escapes import harmless, redrawn

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
# Of a live cell's output. The journal has the rest.
HEAD_LINES, TAIL_LINES, LINE_CHARACTERS, FILES = 30, 10, 2000, 30
NOTICES = {"stop": YELLOW, "body": CYAN}


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


class Progress:
    def __init__(self, stream: TextIO, *, whole: bool = False) -> None:
        """With `whole`, nothing is folded, and the task and the result are shown too."""
        self._stream, self._whole = stream, whole
        self._colour = wants_colour(stream)
        self._bar, self._dot = ("│", " · ") if stream.isatty() else ("|", ", ")
        self._lexer = "python"
        self._began = self._now = 0.0
        self._cost: float | None = 0.0
        self._partial = ""
        self._lines = 0
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._streamed = False

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self._began = self._now = event.time
                self._lexer = words.language(event.settings)
                self._say(self._dot.join(words.opening(event)), DIM)
                if event.former:
                    self._say(words.change_of_self(event), YELLOW)
            case events.Message() if self._whole and event.kind != "result":
                self._say(f"{event.kind}: {event.text}", BOLD)
            case events.Message(kind="question"):
                self._finish_output()
                self._say(f"\n{event.text.rstrip() or 'The agent asks for input.'}")
                self._write("> ")
            case events.CellStarted():
                self._cell(event)
            case events.Output():
                *lines, self._partial = (self._partial + event.text).replace("\r\n", "\n").split("\n")
                for line in lines:
                    self._output(line)
            case events.CellEnded():
                self._finish_output()
                if event.error:
                    self._say(f"cell {event.n} {event.failure}", RED)
                    self._say("\n".join(f"  {line}" for line in self._fold(event.error.split("\n"))), RED)
            case events.Request(plain=False):
                self._finish_output()
            case events.Delta(plain=False, kind="text") if self._stream.isatty():
                self._streamed = True
                self._write(harmless(event.text))
            case events.Reply():
                self._reply(event)
            case events.Lost():
                self._spend(event.cost, any(event.usage.values()))
                if event.wait is not None:
                    self._say(words.retry(event.error, event.wait), YELLOW)
            case events.Notice():
                self._spend(event.data.get("cost"), event.kind == "child")
                self._say(event.text, NOTICES.get(event.kind, DIM))
            case events.Changed():
                lines = words.changes(event)
                more = [] if self._whole or len(lines) <= FILES else [f"and {len(lines) - FILES:,} more"]
                self._say("\n".join(lines[:FILES] + more if more else lines), CYAN)
            case events.End():
                summary = [event.status, *words.figures(event), words.duration(self._now - self._began)]
                self._say(self._dot.join(summary), GREEN if event.status == "done" else RED)
                if self._whole and event.result is not None:
                    self._say(f"result: {words.result_text(event.result)}", BOLD)
        if isinstance(event, events.CellEnded):
            self._now += event.seconds

    def _cell(self, cell: events.CellStarted) -> None:
        self._now = cell.time
        facts = [words.duration(cell.time - self._began), *([] if self._cost is None else [words.money(self._cost)])]
        repair = cell.origin == "repair"
        title = f"cell {cell.n}" + (" (repair)" if repair else f": {cell.summary}" if cell.summary else "")
        title = self._paint(harmless(" ".join(title.split())), f"{BOLD};{YELLOW if repair else CYAN}")
        self._line("\n" * self._stream.isatty() + title + self._paint(f"  [{self._dot.join(facts)}]", DIM))
        code = harmless(cell.code.rstrip())
        if self._colour and cell.origin in ("model", "code"):
            from pygments import highlight
            from pygments.formatters.terminal import TerminalFormatter
            from pygments.lexers import get_lexer_by_name

            code = highlight(code, get_lexer_by_name(self._lexer), TerminalFormatter(bg="dark")).rstrip("\n")
        self._line("\n".join(f"    {line}" for line in code.split("\n")))

    def _reply(self, reply: events.Reply) -> None:
        self._spend(reply.cost, True)
        if self._streamed and not reply.plain:
            self._line(None)
        elif not reply.plain and (text := prose(reply.output).strip()):
            self._say(text)
        if reply.rejected:
            self._say(reply.rejected if self._whole else reply.rejected.partition("\n")[0], YELLOW)

    def _spend(self, cost: float | None, billed: bool) -> None:
        if billed:
            self._cost = None if cost is None or self._cost is None else self._cost + cost

    def _output(self, line: str) -> None:
        line = redrawn(line)
        if not self._whole and len(line) > LINE_CHARACTERS:
            line = f"{line[:LINE_CHARACTERS]} [...]"
        self._lines += 1
        text = f"  {self._paint(self._bar, DIM)} {harmless(line, colour=self._colour)}" + "\x1b[0m" * self._colour
        if self._whole or self._lines <= HEAD_LINES:
            self._line(text)
        else:
            self._tail.append(text)

    def _finish_output(self) -> None:
        if self._partial:
            self._output(self._partial)
        if not self._whole and (hidden := self._lines - HEAD_LINES - TAIL_LINES) > 0:
            self._say(f"  {self._bar} [{words.counted(hidden, 'more line')}: see `fibona show`]", DIM)
        for text in self._tail:
            self._line(text)
        self._partial, self._lines = "", 0
        self._tail.clear()

    def _fold(self, lines: list[str]) -> list[str]:
        if self._whole or len(lines) <= HEAD_LINES + TAIL_LINES:
            return lines
        return [*lines[:TAIL_LINES], "[...]", *lines[-HEAD_LINES:]]

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._colour and style else text

    def _say(self, text: str, style: str = "") -> None:
        self._line(self._paint(harmless(text), style))

    def _line(self, text: str | None) -> None:
        """Write a line, first ending one that streamed prose has left open."""
        streamed, self._streamed = self._streamed, False
        self._write("\n" * streamed + ("" if text is None else f"{text}\n"))

    def _write(self, text: str) -> None:
        self._stream.write(text)
        if not self._whole:
            self._stream.flush()
