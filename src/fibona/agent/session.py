"""One run, open: its parts wired to the self, taking one turn after another."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from fibona.agent import parts, places
from fibona.agent.answer import shape_of
from fibona.agent.body import Body
from fibona.agent.delivery import Delivery
from fibona.agent.family import Family, found
from fibona.agent.given import checked_task
from fibona.agent.growth import grow
from fibona.agent.overseer import Confirm, Overseer, interruptibly
from fibona.agent.runner import Caller, Given, Job, Result, Runner, finish
from fibona.agent.settings import DEFAULTS, LIMITS, Settings, checked, limits
from fibona.agent.tracker import Tracker
from fibona.core import events, identity
from fibona.core.budget import Budget
from fibona.core.calls import Call, Calls
from fibona.core.cancel import Cancel
from fibona.core.ledger import Cell, Ledger
from fibona.core.loop import Loop
from fibona.core.mind import Mind
from fibona.core.records import Json, Status, Submission
from fibona.errors import BadInput, NoUser, SetupError, Stopped, StoreError
from fibona.session.runtimes import Site

# Seconds for the last snapshot. Ctrl-C has two in all.
LAST_SNAPSHOT, HURRIED_SNAPSHOT = 120, 0.6


class Session(Runner):
    """Made by `Agent.session`. Its guest starts at once and lives until `close`. One turn runs at a time."""

    def __init__(
        self,
        settings: Settings,
        resume: str | None = None,
        *,
        chat: bool = False,
        confirm: Confirm | None = None,
        purse: Budget | None = None,
        parent: str | None = None,
        family: Family | None = None,
    ) -> None:
        """Spending also counts against `purse`. `parent` is the run whose sub-agent this is, and has the `family`."""
        self._turn = threading.Lock()
        self._caller: Caller | None = None
        self._status: Status | None = None
        self._closed = False
        self._family = family
        with ExitStack() as stack:
            self._stack = stack
            try:
                self._open(settings, resume, chat, confirm, purse, parent)
            except OSError as error:
                raise SetupError(f"The run cannot start: {error}.") from error
            self._stack = stack.pop_all()

    def _open(
        self,
        settings: Settings,
        resume: str | None,
        chat: bool,
        confirm: Confirm | None,
        purse: Budget | None,
        parent: str | None,
    ) -> None:
        stack = self._stack
        self.home, self.id, self._recorder = places.open_journal(
            settings, resume, stack, lambda: hasattr(self, "ledger") and bool(self.ledger.started)
        )
        past = self._recorder.past if self._recorder else []
        before = next((event for event in reversed(past) if isinstance(event, events.Started)), None)
        self.options: dict[str, Any] = {**DEFAULTS, **(before.settings if before else {}), **settings}
        self.workspace = places.open_workspace(
            self.options["workspace"], before, self.home, stack, lambda: self._status in ("done", "failed")
        )
        home = places.open_home(self.home, stack)
        self.family = family = self._family or found(self, settings, past, home, stack)
        options, connection = self.options, family.connection
        self.model = connection.model
        self.folder = home / "runs" / self.id
        scratch, given = self.folder / "guest", self.folder / "given"
        for folder in (scratch, given):
            folder.mkdir(parents=True, exist_ok=True)
        site = Site(self.workspace, scratch, family.environments, family.environ, options["python"], options["guest"])
        self.runtime, self.sandbox, self.guest = parts.start_guest(options, site, home, given, connection.keys, stack)
        getattr(self.model, "warm", lambda: None)()

        self.ledger = Ledger(past, connection.secrets)
        self.budget = Budget(limits(options), purse)
        for event in past:
            self.budget.count(event)
        self.ledger.listeners += [self.budget.count, self._record, self._pass_on]
        self.me = identity.Self(
            self.model.name,
            self.runtime.language,
            options["system_prompt"] or identity.PROMPT,
            options["effort"],
            options["min_effort"],
            tuple(options["allow_model"]),
            dict(options["params"]),
            has_user=options["on_input"] is not None,
            chat=chat,
        )
        mind = Mind(self.me, self.model, self.ledger, self.budget, self.guest.check, not options["no_network"])
        timeout = parts.cell_timeout(options)
        self.overseer = Overseer(self.sandbox, self.runtime.environ, timeout, options["check"], confirm, self.notice)
        self.overseer.shape = shape_of(json.loads(self.ledger.kept.get("schema", "null")))
        first_cell = self.ledger.cells[0].start.code if self.ledger.cells else None
        body, (boot, wake_cell) = Body(self), parts.boot_cells(options["boot"], self.runtime, first_cell)
        self.loop = Loop(mind, self.guest, self.overseer, body.boot or boot, wake_cell)
        self.loop.over.set()
        self.calls = Calls(self.loop, self._ask_user if self.me.has_user else None)
        self.calls.instructions = parts.instructions(options)
        self.calls.services["extend"] = self._extend
        self.guest.serve(self.calls)
        self._delivery = stack.enter_context(Delivery(self, given))
        tracked = self.home if options["workspace"] and not parent and not options["read_only"] else None
        self.tracker = Tracker(tracked, self.id, self.workspace, connection.keys, self.notice)
        self.tracker.harmless = set(self.runtime.wake_lines.values())
        self.overseer.gates += [self.tracker.gate, self._delivery.gate]
        #: Each is called at the end of every turn, before its figures are taken.
        self.finishers: list[Callable[[], object]] = []
        grow(self, body, stack)

        mine = self.me.identity()
        self._started: events.Started | None = events.Started(
            self.id,
            time.time(),
            self.model.name,
            connection.key_source,
            self.sandbox.name,
            str(self.workspace),
            mine,
            self.me.system(),
            identity.TOOL,
            parts.to_keep({**options, **connection.settings}),
            resumed=before is not None,
            former=before.identity if before and before.identity != mine else None,
            parent=before.parent if before else parent,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)

    def close(self) -> None:
        """Stop the turn if one is running, save the variables, and end the guest."""
        self.stop()
        with self._turn, self._stack:
            if self.home and self.ledger.cells and not (self._closed or self._family):
                seconds = HURRIED_SNAPSHOT if self._status == "interrupted" else LAST_SNAPSHOT
                self.guest.save_within(seconds, self.ledger.cells[-1].n, last=True)
            self._closed = True

    def stop(self) -> None:
        """End the running turn as `interrupted`, from any thread. The session and its variables stay."""
        self.loop.stop("interrupted", "Interrupted.")

    def steer(self, text: str) -> bool:
        """Give the running turn a message, which its next wake gets. False if no turn is running."""
        with self.ledger.lock:
            if running := not self.loop.over.is_set():
                self.ledger.emit(events.Message("steer", checked_task(text), time.time()))
        return running

    def raise_limits(self, **changes: float) -> None:
        """Set `max_cost` and the like anew. `run(None)` then goes on from a `limit`."""
        self.options |= {name: value for name, value in checked(changes).items() if name in LIMITS}
        self.budget.limits = limits(self.options)

    def execute(self, code: str, on_event: Callable[[events.Event], object] | None = None) -> dict[str, Json]:
        """Run the user's own code in the session, between turns. Returns its entry in `history`."""
        return self.run_cell(Submission(code, "", "user"), on_event=on_event).to_json()

    def run_cell(
        self,
        cell: Submission,
        messages: Sequence[events.Message] = (),
        on_event: Callable[[events.Event], object] | None = None,
    ) -> Cell:
        """Run this one cell between turns, after `messages`. Raises `Stopped` if it is stopped before it starts."""
        n = len(self.ledger.cells)

        def job(caller: Caller) -> Any:
            with self._taking_turn(caller, lambda: list(messages)):
                self.loop.run(cell)

        finish(job, on_event)
        if len(self.ledger.cells) == n:
            raise Stopped("It was stopped before it started.")
        return self.ledger.cells[n]

    def notice(self, text: str, kind: str = "info", **data: Json) -> None:
        """Tell the user, not the model."""
        self.ledger.emit(events.Notice(text, kind, data))

    def job(self, task: str | None, given: Given) -> Job:
        return lambda caller: self.turn(task, given, caller)

    def turn(self, task: str | None, given: Given, caller: Caller) -> Result:
        """Do a task on this thread. Without one, go on from where the run stopped."""
        if task is not None or not self.ledger.dialogue:
            task = checked_task(task)
        for name in given.keys() - Given.__annotations__.keys():
            raise SetupError(f"A task does not take {name!r}, only {', '.join(Given.__annotations__)}.")
        shape = shape_of(given.get("output")) if task or "output" in given else self.overseer.shape
        with self._taking_turn(caller, lambda: self._delivery.prepare(task, given, shape, caller.cancel)):
            self.overseer.shape = shape
            trouble = None
            try:
                if not self.ledger.quit:
                    self.loop.output(self.tracker.undone())
                self.tracker.begin()
                status, result, reason = self.loop.turn()
            except Exception as error:
                status, result, reason, trouble = "failed", None, str(error), error
            self._status = status
            for finisher in self.finishers:
                finisher()
            self.guest.settle()
            changed = self.tracker.end(hurry=status == "interrupted")
            if changed:
                self.ledger.emit(events.Changed(changed))
            if reason:
                self.notice(reason, "stop")
            ledger, budget = self.ledger, self.budget
            figures = len(ledger.cells), ledger.repairs, budget.requests, budget.usage, budget.cost
            ledger.emit(end := events.End(self.id, status, result, *figures))
        if trouble:
            raise trouble
        value = shape.read(end.result) if shape and status == "done" else end.result
        return Result(**{**vars(end), "result": value}, reason=reason, changed=changed)

    @contextmanager
    def _taking_turn(self, caller: Caller, prepare: Callable[[], list[events.Event]] = list) -> Iterator[None]:
        if not self._turn.acquire(blocking=False):
            raise SetupError("This session is in the middle of a turn. Wait for it, or call `steer` or `stop`.")
        try:
            if self._closed:
                raise SetupError(f"This session is closed. Open it again with `agent.session({self.id!r})`.")
            opening = prepare()
            with self.ledger.lock:
                self._caller, started, self._started = caller, self._started, None
                self.loop.begin([*filter(None, [started]), *opening])
            with caller.cancel.watching(self.stop):
                yield
        finally:
            self.loop.over.set()
            self._caller = None
            self._turn.release()

    def _record(self, event: events.Event) -> None:
        try:
            if self._recorder:
                self._recorder.record(event, self.budget)
        except StoreError as error:
            # What cannot be recorded could be run twice, so nothing more runs.
            self.loop.stop("failed", str(error))
            self._closed = True

    def _pass_on(self, event: events.Event) -> None:
        if self._caller:
            self._caller.on_event(event)

    def _extend(self, call: Call) -> None:
        if not isinstance(seconds := call.arguments.get("seconds"), int | float):
            raise BadInput("A timeout is a number of seconds.")
        if self.options["cell_timeout"] is None:
            self.guest.extend(call.cell, min(seconds, 1e9))

    def _ask_user(self, question: str, cancel: Cancel) -> str:
        try:
            return str(self.call_back(self.options["on_input"], cancel, question))
        except EOFError:
            raise NoUser("The user does not answer. Decide alone, and say what you assumed.") from None

    def call_back(self, function: Callable[..., Any], cancel: Cancel, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function of the user's. A coroutine runs on the event loop of the caller, if it has one."""
        loop = self._caller.loop if self._caller else None

        def work() -> Any:
            if not hasattr(value := function(*args, **kwargs), "__await__"):
                return value
            import asyncio

            async def awaited() -> Any:
                return await value

            if loop is None:
                return asyncio.run(awaited())
            future = asyncio.run_coroutine_threadsafe(awaited(), loop)
            with cancel.watching(future.cancel):
                return future.result()

        return interruptibly(work, cancel)
