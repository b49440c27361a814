"""The host's side of `me.terminal()`. The cell has a pseudo-terminal of its own, and only text crosses over."""

from __future__ import annotations

import codecs
import os
import select
import sys
import termios
import threading
import tty
from contextlib import suppress
from queue import SimpleQueue

from fibona.agent import Session
from fibona.core.calls import Call
from fibona.core.cancel import Cancel
from fibona.core.records import Json
from fibona.errors import CellError
from fibona.ui.chat import drawing
from fibona.ui.chat.look import GREY, ink
from fibona.ui.chat.screen import Screen

TAKE_BACK = b"\x1d"
HINT = "A cell has the screen. Ctrl-] takes it back."
#: For the model, which the system prompt does not tell.
GUIDE = (
    "Within `with me.terminal():` a cell has the user's screen and keys as its stdin and stdout, with no timeout. "
    "Use it only to build an interactive screen that the user asks for."
)


def _size() -> dict[str, int]:
    columns, rows = os.get_terminal_size(1)
    return {"columns": columns, "rows": rows}


class Loan:
    """One stretch in which a cell has the screen."""

    def __init__(self, cell: int) -> None:
        self.cell = cell
        #: For the cell: keys and sizes, and None at the end.
        self.news: SimpleQueue[Json] = SimpleQueue()
        self.over = Cancel()
        self._sieve, self._writing, self._showing = drawing.Sieve(), threading.Lock(), False
        self.begun, self.returned = threading.Event(), threading.Event()

    def write(self, text: str) -> None:
        with self._writing:
            if self._showing:
                _put(self._sieve.sift(text))

    def run(self) -> bool:
        """Relay keys until the loan is over, and say whether the user ended it. The terminal is left as it was."""
        modes = termios.tcgetattr(0)
        try:
            tty.setraw(0, termios.TCSADRAIN)
            _put(f"{drawing.ENTER}{ink(HINT, GREY)}\r\n")
            self._showing = True
            self.begun.set()
            return self._relay()
        finally:
            self.over.set()
            self.news.put(None)
            with self._writing, suppress(OSError, termios.error):
                self._showing = False
                _put(drawing.LEAVE)
                # Keys and mouse reports that were meant for the cell must not reach the prompt.
                termios.tcsetattr(0, termios.TCSAFLUSH, modes)
            self.returned.set()

    def _relay(self) -> bool:
        decoder, size = codecs.getincrementaldecoder("utf-8")("replace"), _size()
        while not self.over.is_set():
            keys = b""
            if select.select([0], [], [], 0.05)[0] and (not (keys := os.read(0, 4096)) or TAKE_BACK in keys):
                return True
            if keys or size != _size():
                size = _size()
                self.news.put({"keys": decoder.decode(keys), **size})
        return False


def _put(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


class Relay:
    def __init__(self, session: Session, screen: Screen) -> None:
        self._session, self._screen = session, screen
        self._loan: Loan | None = None
        self._lock = threading.Lock()
        calls = session.calls
        calls.services |= {f"terminal_{name}": getattr(self, f"_{name}") for name in ("open", "read", "write", "close")}
        calls.instructions = "\n\n".join(filter(None, [calls.instructions, GUIDE]))

    @property
    def lent(self) -> bool:
        return self._loan is not None and not self._loan.over.is_set()

    def _open(self, call: Call) -> Json:
        session = self._session
        slot = session.calls.slot(call)
        with self._lock:
            if self.lent:
                raise CellError("The terminal is open already. Use the one `with me.terminal():`.")
            self._loan = loan = Loan(call.cell)

        def lend() -> None:
            with slot.closed.watching(loan.over.set), session.guest.waiting(call.cell):
                if loan.run():
                    # Left running, the cell could take the screen again at once.
                    session.stop()

        self._screen.post(self._screen.step_aside, lend)
        with session.guest.waiting(call.cell):
            while not loan.begun.wait(0.05):
                slot.closed.check()
        return {**_size(), "term": os.environ.get("TERM", "xterm")}

    def _own(self, call: Call) -> Loan | None:
        return self._loan if self._loan and self._loan.cell == call.cell else None

    def _read(self, call: Call) -> Json:
        if (loan := self._own(call)) is None:
            return None
        if (news := loan.news.get()) is None:
            loan.news.put(None)
        return news

    def _write(self, call: Call) -> None:
        if loan := self._own(call):
            loan.write(call.text("text"))

    def _close(self, call: Call) -> None:
        if (loan := self._own(call)) and loan.begun.is_set():
            loan.over.set()
            loan.returned.wait()
