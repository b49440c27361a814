"""The runs that the page drives. Each has a thread, which opens its session, takes its turns and closes it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

from fibona.agent import Agent
from fibona.agent.runner import Caller
from fibona.agent.settings import Settings, checked
from fibona.core import events
from fibona.core.cancel import Cancel
from fibona.core.records import Json
from fibona.errors import SetupError

# After an answer the guest stays for a follow-up, with all that no snapshot can hold, such as a server it started.
IDLE_SECONDS = 300
MOST_RUNNING = 8
DRAFT_CHARACTERS = 20_000


class Flight:
    """One open session."""

    def __init__(self, settings: Settings, resume: str | None, text: str | None) -> None:
        """Returns once the first turn is in the journal, and raises whatever kept it from starting."""
        self.busy = True
        self._lock = threading.Lock()
        self._leaving = False
        self._turns: SimpleQueue[tuple[str | None, Future[None]] | None] = SimpleQueue()
        self._cancel = Cancel()
        self._answers: SimpleQueue[str | None] | None = None
        self._draft = ""
        agent = Agent(**settings | {"on_input": self._ask})
        begun = Future[None]()
        # Not the request's thread: a sandbox may be tied to the life of the thread that started it.
        self.thread = threading.Thread(target=self._fly, args=(agent, resume, text, begun), name="fibona-page-run")
        self.thread.start()
        begun.result()

    @property
    def in_turn(self) -> bool:
        """It is `busy` for a moment longer, while the turn's end is recorded."""
        return not self.session.loop.over.is_set()

    def say(self, text: str | None) -> bool:
        """Answer the open question, steer the turn, or begin another. False if the session is closing."""
        begun = Future[None]()
        with self._lock:
            if self._leaving:
                return False
            if text is None and self.in_turn:
                raise SetupError("This run is already going.")
            if text and (answers := self._answers):
                self._answers = None
                answers.put(text)
                return True
            if text and self.session.steer(text):
                return True
            self._turns.put((text, begun))
        begun.result()
        return True

    def stop(self) -> None:
        self._cancel.set()

    def leave(self) -> None:
        with self._lock:
            self._leaving = True
            self._turns.put(None)
            self._cancel.set()

    def state(self) -> dict[str, Json]:
        return {"asking": self._answers is not None, "draft": self._draft}

    def _fly(self, agent: Agent, resume: str | None, text: str | None, begun: Future[None]) -> None:
        try:
            with agent.session(resume) as self.session:
                turn: tuple[str | None, Future[None]] | None = (text, begun)
                while turn:
                    text, begun = turn
                    status = self.session.turn(text, {}, Caller(self._watcher(begun), self._cancel)).status
                    # A run that stopped short is let go at once, so that `fibona resume` can take it too.
                    turn = self._next_turn(IDLE_SECONDS if status == "done" else 0)
        except Exception as error:
            if begun.done():
                raise
            begun.set_exception(error)
        finally:
            with self._lock:
                self._leaving, self.busy = True, False
            while not self._turns.empty():
                if waiting := self._turns.get():
                    waiting[1].set_exception(SetupError("The session closed before it took that. Send it again."))

    def _next_turn(self, patience: float) -> tuple[str | None, Future[None]] | None:
        self.busy, turn = False, None
        with suppress(Empty):
            turn = self._turns.get(timeout=patience)
        with self._lock:
            if turn is None and not self._turns.empty():
                turn = self._turns.get()
            self._leaving |= turn is None
            if not self._leaving:
                self.busy, self._cancel = True, Cancel()
            return turn

    def _watcher(self, begun: Future[None]) -> Callable[[events.Event], None]:
        def watch(event: events.Event) -> None:
            if not begun.done():
                begun.set_result(None)
            match event:
                case events.Delta(plain=False, kind="text"):
                    self._draft = (self._draft + event.text)[-DRAFT_CHARACTERS:]
                case events.Reply(plain=False) | events.Lost():
                    self._draft = ""
                case events.CellEnded():
                    answers, self._answers, self._draft = self._answers, None, ""
                    if answers:
                        answers.put(None)

        return watch

    def _ask(self, question: str) -> str:
        """The page reads the question from the journal."""
        self._answers = answers = SimpleQueue[str | None]()
        if (answer := answers.get()) is None:
            raise EOFError
        return answer


class Pilot:
    """For any number of threads."""

    def __init__(self) -> None:
        self._flights: dict[str, Flight] = {}
        self._lock = threading.Lock()
        self._closed = False

    def close(self) -> None:
        """Stop every run, and leave it resumable."""
        with self._lock:
            self._closed = True
        for flight in self._flights.values():
            flight.leave()
        for flight in self._flights.values():
            flight.thread.join()

    def flight(self, run: str) -> Flight | None:
        """If the page is running a turn of it."""
        flight = self._flights.get(run)
        return flight if flight and flight.busy else None

    def start(self, settings: Settings, text: str | None, resume: str | None = None) -> str:
        with self._lock:
            flights = {run: flight for run, flight in self._flights.items() if flight.thread.is_alive()}
            if self._closed:
                raise SetupError("The server is shutting down. Start `fibona serve` again.")
            if sum(flight.busy for flight in flights.values()) >= MOST_RUNNING:
                raise SetupError(f"The page drives at most {MOST_RUNNING} runs at once. Stop one, or wait for it.")
            for idle in [flight for flight in flights.values() if not flight.busy][:-MOST_RUNNING]:
                idle.leave()
            flight = Flight(settings, resume, text)
            self._flights = {**flights, flight.session.id: flight}
            return flight.session.id

    def say(self, run: str, text: str | None, settings: Mapping[str, Json], limits: Mapping[str, Json]) -> None:
        """Give a run a message, or with None have it go on. If it is closed, it is resumed with `settings`."""
        if flight := self._flights.get(run):
            if limits and not flight.in_turn:
                flight.leave()
            elif flight.say(text):
                return
            flight.thread.join()
        self.start(checked({**settings, **limits}), text, run)
