"""The bottom of the terminal: live lines, a question if there is one, the prompt, and the status line."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Protocol

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.layout import BufferControl, Dimension, FormattedTextControl, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import get_cwidth
from prompt_toolkit.widgets import SearchToolbar

from fibona.core.cancel import Cancel
from fibona.ui.chat.completion import Offers
from fibona.ui.chat.history import InputHistory
from fibona.ui.chat.keys import bindings
from fibona.ui.chat.look import DOT, FAINT, GOLD, GREY, colourless, ink

INPUT_LINES, MENU_LINES = 10, 7
SPINNER, SPIN_SECONDS = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", 0.1


class Listener(Protocol):
    def submit(self, text: str) -> None: ...

    def stop(self) -> None: ...

    def activity(self) -> str | None:
        """What is going on, or None if nothing is."""

    def live(self) -> list[str]: ...

    def status(self) -> list[str]: ...


@dataclass
class Question:
    """The answer is the key of an option, or else whatever the user types."""

    title: str
    hint: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    #: The option that Enter alone takes. None where a stray Enter could do harm.
    pointer: int | None = None
    #: The input starts with this, and the draft comes back afterwards.
    text: str | None = None
    secret: bool = False
    answer: Future[str] = field(default_factory=Future)


class Screen:
    def __init__(self, history: InputHistory, offers: Offers) -> None:
        self.history, self.offers = history, offers
        #: Lines for the scrollback, which the next redraw writes.
        self.finished: list[str] = []
        self.listener: Listener | None = None
        self.question: Question | None = None
        #: Ctrl-C was the last key, so another quits.
        self.leaving = False
        self._posted: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._draft: Document | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._interlude: Callable[[], object] | None = None
        self._left = False
        self.buffer = Buffer(
            history=history,
            completer=ThreadedCompleter(offers),
            complete_while_typing=Condition(lambda: self.question is None),
            on_text_changed=lambda _: setattr(self, "leaving", False),
        )
        output = Vt100_Output.from_pty(sys.stdout)
        # The layout takes only the lines that it needs, so the terminal is never asked where its cursor is.
        output.enable_cpr = False
        self.app: Application[None] = Application(
            self._layout(),
            key_bindings=bindings(self),
            output=output,
            color_depth=ColorDepth.DEPTH_1_BIT if colourless() else ColorDepth.DEPTH_8_BIT,
            erase_when_done=True,
            min_redraw_interval=0.03,
            before_render=lambda _: self._catch_up(),
            after_render=lambda _: self._keep_spinning(),
        )
        # Esc must act at once. Alt and a key arrive together, so they are still told apart from it.
        self.app.ttimeoutlen = self.app.timeoutlen = 0.05

    def run(self, connect: Callable[[], Listener]) -> None:
        """Until the user leaves. `connect` is called once the prompt shows, so its imports do not delay that."""

        def begin() -> None:
            if self.listener is None:
                asyncio.get_running_loop().call_soon(self.post, lambda: setattr(self, "listener", connect()))

        while not self._left:
            self.app.run(pre_run=begin, set_exception_handler=False)
            if interlude := self._interlude:
                self._interlude = None
                interlude()

    def post(self, action: Callable[..., object], *arguments: object) -> None:
        """From any thread: have the main thread do this, in order, before it next draws."""
        self._posted.put(partial(action, *arguments))
        self.app.invalidate()

    def width(self) -> int:
        # Terminals differ on what a character in the last column does.
        return self.app.output.get_size().columns - 1

    def leave(self) -> None:
        self._left = True
        self._pause()

    def step_aside(self, interlude: Callable[[], object]) -> None:
        """Give the terminal up while `interlude` runs on the main thread."""
        self._interlude = interlude
        self._pause()

    def _pause(self) -> None:
        if self.app.future and not self.app.future.done():
            self.app.exit()

    def ask(self, question: Question, over: Cancel) -> str:
        """From another thread. Raises `CancelledError` if the question is withdrawn, as it is once `over` is set."""
        self.post(self._pose, question)
        with over.watching(partial(self.post, self._withdraw, question)):
            return question.answer.result()

    def _pose(self, question: Question) -> None:
        self.close_question()
        self.question = question
        if question.text is not None:
            self._draft = self.buffer.document
            self.buffer.reset(Document(question.text))

    def _withdraw(self, question: Question) -> None:
        if self.question is question:
            self.close_question()

    def close_question(self, answer: str | None = None) -> None:
        question, self.question = self.question, None
        if question is None:
            return
        if answer is not None or self._draft is not None:
            self.buffer.reset(self._draft)
        self._draft = None
        if answer is None:
            question.answer.cancel()
        else:
            question.answer.set_result(answer)

    def submit(self, text: str) -> None:
        """Posted, since what is typed at the very start may come before the listener does."""
        self.post(lambda: self.listener.submit(text) if self.listener else self.submit(text))

    def give_back(self, text: str) -> None:
        """Put text that was not used into the input again."""
        self.buffer.document = Document("\n".join(filter(None, [text, self.buffer.text])))

    def busy(self) -> bool:
        return bool(self.listener and self.listener.activity())

    def flush(self) -> None:
        """Write all that is finished."""
        while not self._posted.empty():
            self._posted.get()()
        if self.finished:
            self._write_finished()
            with suppress(OSError):  # The session must still be saved if the terminal is gone.
                self.app.output.flush()

    def _catch_up(self) -> None:
        # Only what is here now: a flood of events must not keep the keys from being read.
        for _ in range(self._posted.qsize()):
            self._posted.get()()
        if self.finished:
            # Not `run_in_terminal`, which leaves raw mode: keys typed meanwhile would be echoed, and Ctrl-C a signal.
            self.app.output.write_raw("\x1b[?2026h")  # Hold the picture until it is whole again.
            self.app.renderer.erase()
            self._write_finished()

    def _write_finished(self) -> None:
        self.app.output.write_raw("\r\n".join([*self.finished, ""]))
        self.finished.clear()

    def _keep_spinning(self) -> None:
        self.app.output.write_raw("\x1b[?2026l")
        self.app.output.flush()
        if self._timer:
            self._timer.cancel()
        if not self._posted.empty() or (self.busy() and not self.question):
            self._timer = asyncio.get_running_loop().call_later(SPIN_SECONDS, self.app.invalidate)

    def _layout(self) -> Layout:
        def lines(source: Callable[[], list[str]]) -> Window:
            return Window(FormattedTextControl(lambda: ANSI("\n".join(source()))), dont_extend_height=True)

        search = SearchToolbar(forward_search_prompt="search: ", backward_search_prompt="search: ", ignore_case=True)
        processors = [
            ConditionalProcessor(
                PasswordProcessor("•"), Condition(lambda: bool(self.question and self.question.secret))
            ),
            ConditionalProcessor(AfterInput(self._placeholder), Condition(lambda: not self.buffer.text)),
        ]
        prompt = Window(
            BufferControl(self.buffer, [*processors], search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=INPUT_LINES),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: ANSI("  " if line or wraps else ink("❯ ", GOLD, bold=True)),
        )
        # No rule above the prompt: when a window narrows it would wrap, and its first half stay behind.
        return Layout(HSplit([lines(self._above), prompt, lines(self._below), search], align=VerticalAlign.TOP), prompt)

    def _placeholder(self) -> ANSI:
        usual = "Type to steer it" if self.busy() else "Ask, or give a task"
        return ANSI(ink(self.question.hint if self.question else usual, FAINT))

    def _above(self) -> list[str]:
        lines = self.listener.live() if self.listener else []
        if question := self.question:
            lines += ["", ink("? ", GOLD, bold=True) + ink(question.title, bold=True)]
            for index, (key, label) in enumerate(question.options.items()):
                here = index == question.pointer
                lines.append(f"{ink('›' if here else ' ', GOLD)} {ink(key, GOLD)}  {ink(label, bold=here)}")
        elif self.listener and (activity := self.listener.activity()):
            spinner = SPINNER[int(time.monotonic() / SPIN_SECONDS) % len(SPINNER)]
            lines += ["", ink(f"{spinner} {activity}…", GOLD)]
        # What scrolls off the top could not be erased again.
        taken = min(self.buffer.document.line_count, INPUT_LINES) + len(self._below()) + 2
        return [*lines, ""][-max(self.app.output.get_size().rows - taken, 1) :]

    def _below(self) -> list[str]:
        width = self.width()
        return [ink("─" * width, FAINT), *(self._menu() or [self._status(width)])]

    def _menu(self) -> list[str]:
        if (state := self.buffer.complete_state) is None:
            return []
        first = max((state.complete_index or 0) - MENU_LINES + 1, 0)
        column = max((len(offer.display_text) for offer in state.completions), default=0)
        return [
            ink(f"  {offer.display_text:<{column}}  ", GOLD if offer is state.current_completion else None)
            + ink(offer.display_meta_text, GREY)
            for offer in state.completions[first : first + MENU_LINES]
        ]

    def _status(self, width: int) -> str:
        if self.leaving:
            return ink("  Press Ctrl-C again to quit", GOLD)
        facts = DOT.join(self.listener.status() if self.listener else [])
        hint = "esc to stop" if self.busy() else f"/ commands{DOT}@ files"
        gap = width - 2 - get_cwidth(facts) - len(hint)
        return ink(f"  {facts}{' ' * gap}{hint if gap > 1 else ''}", GREY)
