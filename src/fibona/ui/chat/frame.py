"""One cell as it is drawn: a title, its code, its output folded to head and tail, and how it ended."""

import json
import re
from collections import deque
from contextlib import suppress

from fibona.core.records import Origin
from fibona.ui import words
from fibona.ui.chat import paint
from fibona.ui.chat.look import BLUE, DOT, FAINT, GREY, VIOLET, ink
from fibona.ui.escapes import redrawn

CODE_LINES, HEAD_LINES, TAIL_LINES, LINE_CHARACTERS = 24, 4, 6, 400


def barred(lines: list[str]) -> list[str]:
    return paint.hung(lines, bar := ink("│ ", FAINT), bar)


def title(label: str, summary: str, origin: Origin, width: int) -> list[str]:
    name = ink(label, VIOLET if origin == "repair" else BLUE, bold=True)
    summary = "your own" if origin == "user" else " ".join(summary.split())[:200]
    return paint.hung(
        paint.text(summary, width - len(label) - 5, bold=True), f"{ink('╭─', FAINT)} {name}  ", ink("│ ", FAINT)
    )


def divider() -> str:
    return ink("├─", FAINT)


def foot(text: str, colour: int = GREY) -> str:
    return f"{ink('╰─', FAINT)} {ink(text, colour)}".rstrip()


def folded(hidden: int, n: int) -> list[str]:
    return [ink(f"… {words.counted(hidden, 'more line')}{DOT}/cells {n}", GREY)] if hidden > 0 else []


class Tape:
    """The head and the tail of a cell's output, in bounded memory."""

    def __init__(self) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._count = 0
        self._open = ""

    def add(self, text: str) -> None:
        *lines, rest = (self._open + text).split("\n")
        self._open = _last_drawn(rest) + "\r" * rest.endswith("\r")
        for line in lines:
            (self._head if self._count < HEAD_LINES else self._tail).append(_last_drawn(line))
            self._count += 1

    def lines(self, n: int, width: int, colour: int = GREY) -> list[str]:
        def shown(lines: list[str]) -> list[str]:
            return paint.text("\n".join(lines), width, colour) if lines else []

        hidden = self._count - len(self._head) - len(self._tail)
        tail = [*self._tail, *filter(None, [self._open.rstrip("\r")])]
        return [*shown(self._head), *folded(hidden, n), *shown(tail)]


def _last_drawn(line: str) -> str:
    """A progress bar as it ended up, and no more than is worth showing."""
    line = redrawn(line)
    return line if len(line) <= LINE_CHARACTERS else f"{line[:LINE_CHARACTERS]}…"


def gist(error: str) -> str:
    """A Python traceback as its exception and the last line of a cell that led there. `/cells` has the whole."""
    places = re.findall(r'(?m)^  File "<(cell \d+)>", (line \d+).*(?:\n    (.*))?', error)
    if not places or not error.startswith("Traceback"):
        return error
    cell, line, source = places[-1]
    exception = re.split(r'(?m)^  File ".*\n(?:  .*\n)*', error)[-1]
    return f"{exception}\n  {cell}, {line}: {source}"


def code_so_far(arguments: str) -> str:
    """The code in the JSON of a call that is still arriving."""
    if found := re.search(r'"code"\s*:\s*"((?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+)', arguments):
        with suppress(ValueError):
            return str(json.loads(f'"{found[1]}"', strict=False))
    return ""
