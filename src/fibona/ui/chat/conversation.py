"""Takes what is typed to the session, one thing at a time on a thread of its own, and asks the user what it must."""

from __future__ import annotations

import mimetypes
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import TypeVar

from fibona.agent import Agent, Session
from fibona.agent.archive import Archive
from fibona.agent.runner import Caller
from fibona.agent.settings import Settings, environment
from fibona.core import events
from fibona.core.budget import UNPRICED_TOKENS
from fibona.core.cancel import Cancel
from fibona.core.records import Submission
from fibona.errors import FibonaError, SetupError, Stopped
from fibona.models.route import HOW_TO_SET_UP
from fibona.ui import words
from fibona.ui.chat import chooser, commands
from fibona.ui.chat.completion import mentioned, unfound
from fibona.ui.chat.look import GOLD, GREY, RED, ink
from fibona.ui.chat.relay import Relay
from fibona.ui.chat.screen import Question, Screen
from fibona.ui.chat.transcript import Transcript

T = TypeVar("T")
REPLAYED_TURNS, REPLAYED_CELLS = 3, 60
YES, NO = ("y", "yes"), ("n", "no")


class Conversation:
    """The screen's `Listener`. Those methods run on the main thread; the rest run on the worker."""

    def __init__(
        self, screen: Screen, settings: Callable[[bool], Settings], home: Path, resume: str | None, confirm: bool
    ) -> None:
        """`settings` gives those of a new run, or with True those of a resumed one."""
        self.screen: Screen = screen
        self.home = home
        self.transcript = Transcript(screen.finished.extend, screen.width)
        #: What ended the chat, for the caller to raise.
        self.trouble: BaseException | None = None
        self._settings, self._confirming = settings, confirm
        self._session: Session | None = None
        self._relay: Relay | None = None
        self._choice: chooser.Choice | None = None
        self._waiting: deque[str] = deque()
        self._changed = threading.Condition()
        self._cancel = Cancel()
        #: A sub-agent can ask at any moment, and its question must not take the place of one that is open.
        self._asking = threading.Lock()
        self._doing: str | None = "Starting"
        self._closing = self._steerable = False
        self._seconds, self._since = 0.0, 0.0
        self._steps: dict[str, float] = {}
        screen.offers.commands = {f"/{name}": command.about for name, command in commands.COMMANDS.items()}
        self._worker = threading.Thread(target=self._work, args=(resume,), name="fibona-chat", daemon=True)
        self._worker.start()

    @property
    def session(self) -> Session:
        assert self._session is not None
        return self._session

    def submit(self, text: str) -> None:
        command = commands.find(text)
        if command and command.name == "quit":
            self.screen.leave()
        elif command and command.anytime and self._steerable:
            threading.Thread(target=self._attempt, args=(text,), name="fibona-command", daemon=True).start()
        elif commands.is_command(text) or not self._steer(text):
            with self._changed:
                self._waiting.append(text)
                self._changed.notify()

    def _steer(self, text: str) -> bool:
        if not self._steerable or self._cancel.is_set():
            return False
        # Steering carries only words, so a file that the agent cannot read for itself waits for the next turn.
        workspace = self.session.workspace
        for path in mentioned(text, workspace):
            if (mimetypes.guess_type(path)[0] or "").startswith("image/") or workspace not in path.resolve().parents:
                return False
        try:
            return self.session.steer(text.strip())
        except SetupError:
            return False

    def cancel(self) -> None:
        """End what is running. Safe in a signal handler."""
        self._cancel.set()

    def stop(self) -> None:
        with self._changed:
            unsent, self._waiting = "\n".join(self._waiting), deque()
            self._cancel.set()
        self.screen.close_question()
        self.screen.give_back(unsent)

    def activity(self) -> str | None:
        if self._since:
            return "Stopping" if self._cancel.is_set() else self.transcript.activity
        # Whatever is typed while the session starts must not be stopped by a Ctrl-C that was meant to clear it.
        return (self._doing or "Working") if self._waiting or self._doing not in (None, "Starting") else None

    def live(self) -> list[str]:
        with self._changed:
            waiting = [ink(f"  waiting: {text[:200]}", GREY) for text in self._waiting if self._doing]
        return self.transcript.live() + [""] * bool(waiting) + waiting

    def status(self) -> list[str]:
        if (session := self._session) is None:
            return []
        seconds = self._seconds + (time.monotonic() - self._since if self._since else 0)
        sandbox = "no sandbox" if session.sandbox.name == "none" else session.sandbox.name
        return [session.model.name, sandbox, words.duration(seconds), words.money(session.budget.cost)]

    def close(self) -> str | None:
        """Stop, and save the session. Returns its id if there is anything to resume."""
        with self._changed:
            self._closing = True
            self._cancel.set()
            self._changed.notify()
        while self._worker.is_alive():
            self.screen.close_question()
            self.screen.flush()
            self._worker.join(0.02)
        self.screen.flush()
        return self._session.id if self._session and self._session.ledger.cells else None

    def show(self, lines: list[str]) -> None:
        self.screen.post(self.transcript.block, lines)

    def note(self, text: str, colour: int = GREY) -> None:
        self.screen.post(self.transcript.note, text, colour)

    def ask(self, question: Question, over: Cancel | None = None) -> str:
        """Raises `Stopped` if the user stops it, or once `over` is set."""
        over = over or self._cancel
        try:
            over.check()
            return self.screen.ask(question, over)
        except CancelledError:
            raise Stopped("The user has stopped it.") from None

    def _work(self, resume: str | None) -> None:
        try:
            self._start(resume)
            while (text := self._next()) is not None:
                self._attempt(text)
        except Stopped:
            pass
        except BaseException as error:
            self.trouble = error
        finally:
            self.screen.post(self.screen.leave)
            if self._session:
                self._session.close()

    def _start(self, resume: str | None) -> None:
        try:
            self.open(resume)
        except SetupError as error:
            if str(error) != HOW_TO_SET_UP:
                raise
            self.note("No model is set up yet. Choose one, and Fibona will remember it.")
            try:
                self.choose_model()
            except Stopped:
                raise error from None

    def _next(self) -> str | None:
        with self._changed:
            self._doing = None
            self.screen.app.invalidate()
            self._changed.wait_for(lambda: self._waiting or self._closing)
            if self._closing:
                return None
            self._doing, self._cancel = "Working", Cancel()
            return self._waiting.popleft()

    def _attempt(self, text: str) -> None:
        try:
            if commands.is_command(text):
                commands.obey(self, text)
            else:
                for name in unfound(text, self.session.workspace):
                    self.note(f"There is no file {name} to attach.", GOLD)
                self.turn(text.strip(), mentioned(text, self.session.workspace))
        except Stopped:
            pass
        except (FibonaError, OSError) as error:
            self.note(str(error), RED)
            if not commands.is_command(text):
                self.screen.post(self.screen.give_back, text)

    def open(self, resume: str | None = None) -> None:
        """Move to a new run, or to an earlier one. If that fails, the present one stays."""
        if resume == "":
            with Archive(self.home) as archive:
                resume = archive.journal.find(None, self.screen.offers.workspace).id
        settings = self._settings(resume is not None)
        if self._choice and resume is None:
            environ = {**settings["environ"], chooser.ANY_KEY: "", **self._choice.keys}
            settings |= {
                "model": self._choice.model,
                "base_url": self._choice.base_url,
                "api": None,
                "environ": environ,
            }
        settings["on_input"] = self._answer
        session = Agent(**settings).session(resume, confirm=self._confirm if self._confirming else None)
        former, self._session, self._relay = self._session, session, Relay(session, self.screen)
        if former:
            former.close()
        self._seconds, self._steps = 0, {}
        self.screen.offers.workspace = session.workspace
        self.screen.history.secrets += session.ledger.secrets
        self.transcript.routine = set(session.runtime.wake_lines.values())
        self.transcript.language = words.language(session.options)
        if resume is not None:
            self._replay()

    def past(self) -> list[events.Event]:
        with Archive(self.home) as archive:
            return archive.journal.events(archive.journal.find(self.session.id))

    def _replay(self) -> None:
        past = self.past()
        starts = [0, *(index for index, event in enumerate(past[:-1], 1) if isinstance(event, events.End))]
        if earlier := len(starts[:-REPLAYED_TURNS]):
            self.note(f"{words.counted(earlier, 'earlier turn')}: see /cells")
        past = past[starts[earlier] :]
        cells = [index for index, event in enumerate(past) if isinstance(event, events.CellStarted)]
        if skipped := cells[:-REPLAYED_CELLS]:
            self.note(f"{words.counted(len(skipped), 'earlier cell')}: see /cells")
            past = past[cells[len(skipped)] :]
        # A transcript of its own, since a run that was killed breaks off in the middle of a cell.
        replay = Transcript(self.screen.finished.extend, self.screen.width)
        replay.routine, replay.language = self.transcript.routine, self.transcript.language
        for event in past:
            self.screen.post(replay, event)
        self.note(f"Run {self.session.id} is open again, with its variables.")
        if self.session.ledger.dialogue and not self.session.ledger.quit:
            try:
                if self._agrees("It was not finished. Go on from where it stopped?"):
                    self.turn(None, [])
            except Stopped:
                pass

    def choose_model(self) -> None:
        complain = partial(self.note, colour=RED)
        self._choice = chooser.ask_for_model(self.ask, complain, environment(self._settings(False)))
        self.open()
        path = self.home / "config.toml"
        try:
            chooser.keep(self._choice, path)
        except SetupError as error:
            complain(str(error))
        else:
            self.note(f"Using {self._choice.model}. That is kept in {path}, which only you can read.")
        for name in self._choice.keys.keys() & os.environ.keys():
            complain(f"{name} is also set in your shell, and at the next start that one wins. Unset it.")

    def turn(self, task: str | None, files: list[Path]) -> None:
        caller = Caller(self._on_event, self._cancel)
        while True:
            self._steerable = True
            result = self._timed(partial(self.session.turn, task, {"files": files}, caller))
            if result.status == "provider_error":
                self.note("Send a message to try again, or choose another model or key with /model.")
            if result.status != "limit" or not self._raise_limit(result.reason or ""):
                return
            task, files = None, []

    def execute(self, code: str) -> None:
        def on_event(event: events.Event) -> None:
            self._on_event(event)
            if self._cancel.is_set():  # It may have been set before the session could be stopped.
                self.session.stop()

        with self._cancel.calling(self.session.stop):
            self._timed(partial(self.session.execute, code, on_event))

    def _timed(self, work: Callable[[], T]) -> T:
        self._since = time.monotonic()
        try:
            return work()
        finally:
            self._seconds += time.monotonic() - self._since
            self._since, self._steerable = 0, False

    def _on_event(self, event: events.Event) -> None:
        self.screen.post(self.transcript, event)

    def _agrees(self, title: str, yes: str = "Yes") -> bool:
        answer = self.ask(Question(title, "y or n, then Enter", {"y": yes, "n": "No"}))
        if answer.strip().lower() not in (*YES, *NO):
            self.screen.post(self.screen.give_back, answer)
        return answer.strip().lower() in YES

    def _raise_limit(self, reason: str) -> bool:
        """Offer as much again. The clock and the repairs in a row start anew by themselves."""
        session, usage = self.session, self.session.budget.usage
        spent = {
            "cost": session.budget.cost or 0,
            "tokens": usage["input_tokens"] + usage["output_tokens"],
            "cells": len(session.ledger.cells),
        }
        name = next((name for name in spent if f"--max-{name}" in reason), None)
        if name is None:
            return self._agrees("Go on?")
        step = self._steps.setdefault(name, getattr(session.budget.limits, name) or UNPRICED_TOKENS)
        more = f"${step:g} more" if name == "cost" else words.counted(int(step), f"more {name[:-1]}")
        if agreed := self._agrees("Go on?", f"Yes, for {more}"):
            session.raise_limits(**{f"max_{name}": spent[name] + step})
        return agreed

    def _answer(self, question: str) -> str:
        if (slot := self.session.loop.slot) is None or (self._relay and self._relay.lent):
            raise EOFError
        with self._asking:
            return self.ask(Question("The agent waits for your answer", "Type it, then Enter"), slot.closed)

    def _confirm(self, cell: Submission) -> Submission | str:
        ledger, over = self.session.ledger, self.session.loop.over
        with self._asking:
            over.check()
            n = len(ledger.cells) if cell is ledger.next else None
            self.screen.post(self.transcript.preview, cell, n)
            return self._review(cell, "the sub-agent's cell" if n is None else f"cell {n}", over)

    def _review(self, cell: Submission, name: str, over: Cancel) -> Submission | str:
        ask = partial(self.ask, over=over)
        options = {"y": "Yes", "n": "No, and say why", "e": "Edit it first"}
        answer = ask(Question(f"Run {name}?", "y, n or e; or what to do instead", options)).strip()
        if answer.lower() in YES:
            return cell
        if answer.lower() in NO:
            return ask(Question("Why not?", "The agent is told; Enter alone gives no reason"))
        if answer.lower() in ("e", "edit"):
            code = ask(Question("Edit it. Enter runs it; Alt-Enter makes a new line.", text=cell.code))
            if code == cell.code:
                return cell
            # Without `by`, the next wake is shown this code, and does not take the output for that of its own.
            return cell._replace(code=code, by=None) if code.strip() else "They deleted its code."
        return re.sub(r"(?i)^no?[\s,.:]+", "", answer)
