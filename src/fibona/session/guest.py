"""A session that outlasts its process: it starts guests, stops cells, and keeps variables across a crash."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple

from fibona.core.cancel import Cancel
from fibona.core.ports import Host
from fibona.core.records import Failure
from fibona.core.text import clip
from fibona.errors import SetupError, Stopped
from fibona.session.deadline import Deadline
from fibona.session.frames import Frame
from fibona.session.link import Link
from fibona.session.transport import Transport

# Seconds. An interrupt keeps every variable, but cannot stop `sum(range(10**12))`, so a kill follows it.
GRACE = 0.7
# After `quit`, for `finally` blocks and context managers.
UNWIND = 3.0
START = 60.0
QUERY = 20.0
# What killed one guest, such as a machine short of memory, may kill the next as it starts.
SECOND_STARTS = 3
# Snapshots may take this head start plus this share of the time. Those under CHEAP are always taken.
SNAPSHOT_HEAD_START, SNAPSHOT_SHARE, CHEAP = 0.3, 0.04, 0.005


class Prelude(NamedTuple):
    """Code that runs at every start of a guest, before variables are restored."""

    name: str
    code: str
    #: What to tell the model if it fails.
    advice: str = ""


class Binding(NamedTuple):
    """Variables that the caller gives before cell `n`: the fields of a `bind` message."""

    n: int
    fields: Frame


class _Lost(Exception):
    """The guest died while it was getting ready, perhaps through no fault of what it was loading."""


class PersistentGuest:
    """Implements the `Guest` port."""

    def __init__(
        self, connect: Callable[[], Transport], setup: Frame, preludes: Sequence[Prelude], cell_timeout: float
    ) -> None:
        self.preludes = list(preludes)
        self.bindings: list[Binding] = []
        self._connect, self._setup, self._cell_timeout = connect, setup, cell_timeout
        self._host: Host | None = None
        self._link: Link | None = None
        self._dead: list[Link] = []
        self._ready = False
        self._starts_left = self._bound = 0
        self._n = -1
        self._deadline = Deadline(0)
        self._nudge: Callable[[], None] = lambda: None
        self._born = time.monotonic()
        self._saved = -1
        self._snapshot_total = self._snapshot_last = 0.0
        # Started at once, so that the guest boots while the host gets ready.
        self._early: Transport | None = connect()

    def serve(self, host: Host) -> None:
        self._host = host

    def run(self, n: int, code: str, cancel: Cancel, *, repair: bool) -> Failure | None:
        self._n = n
        while failure := self._prepare(n, cancel):
            if not repair or cancel.is_set():
                return failure._replace(detail=f"This cell was not run. {failure.detail}")
            self._tell(failure.detail)
        return self._ask("run", self._cell_timeout, cancel, n=n, code=code)[1]

    def wind_up(self) -> None:
        self._deadline.shorten(UNWIND)
        self._nudge()

    def waiting(self, n: int) -> AbstractContextManager[None]:
        return self._deadline.paused() if n == self._n else nullcontext()

    def extend(self, n: int, seconds: float) -> None:
        if n == self._n:
            self._deadline.extend(seconds)

    def check(self, code: str) -> str | None:
        error = self._query("check", code=code).get("error")
        return None if error is None else str(error)

    def variables(self) -> list[str]:
        return _strings(self._query("variables").get("variables"))

    def save(self, n: int) -> None:
        earned = SNAPSHOT_HEAD_START + SNAPSHOT_SHARE * (time.monotonic() - self._born) - self._snapshot_total
        if self._snapshot_last < CHEAP or earned > 2 * self._snapshot_last:
            self.save_within(max(earned, 4 * CHEAP), n)

    def save_within(self, seconds: float, n: int, *, last: bool = False) -> None:
        if not self._ready or self._saved == n or self._link is None or self._link.gone:
            return
        began, vault = time.monotonic(), self._link.transport.vault
        if vault:
            vault.begin()
        # The guest gives up by itself when the time is over. Only a hanging `__reduce__` needs the margin.
        answer, _ = self._ask("snapshot", seconds + (0.2 if last else QUERY), Cancel(), n=n, seconds=seconds, last=last)
        saved = bool(answer.get("saved"))
        if vault.end(n, whole=saved, durable=last) if vault else saved:
            self._saved = n
        self._snapshot_last = time.monotonic() - began
        if self._snapshot_last >= CHEAP:
            self._snapshot_total += self._snapshot_last

    def restart(self) -> None:
        if self._link:
            self._link.close()
            self._dead.append(self._link)
        self._link, self._ready = None, False

    def settle(self) -> None:
        """Wait for the calls that the end of a turn has cancelled, so that each is counted."""
        for link in filter(None, [*self._dead, self._link]):
            link.settle()
        self._dead.clear()

    def close(self) -> None:
        if self._early:
            self._early.kill()
            self._early.close()
            self._early = None
        self.restart()
        self.settle()

    def _prepare(self, n: int, cancel: Cancel) -> Failure | None:
        """Have a guest ready for cell `n`."""
        self._starts_left = SECOND_STARTS if n else 0
        while True:
            with suppress(_Lost):
                return self._get_ready(n, cancel)

    def _set_up(self, kind: str, limit: float, cancel: Cancel, **fields: object) -> tuple[Frame, Failure | None]:
        """One step of getting ready. A crash counts as its failure only once it has kept happening."""
        answer, failure = self._ask(kind, limit, cancel, **fields)
        cancel.check()
        if failure and failure.kind == "crashed" and self._starts_left:
            self._starts_left -= 1
            raise _Lost
        return answer, failure

    def _get_ready(self, n: int, cancel: Cancel) -> Failure | None:
        """A prelude that fails is left out from then on."""
        if not self._ready or self._link is None or self._link.gone:
            self._start(cancel)
            for prelude in self.preludes[:]:
                _, failure = self._set_up("load", self._cell_timeout, cancel, name=prelude.name, code=prelude.code)
                if failure:
                    self.preludes.remove(prelude)
                    detail = f"Loading {prelude.name} {failure.kind}, so it is left out.\n{failure.detail}"
                    return failure._replace(detail=f"{detail}\n{prelude.advice}".rstrip())
            restored = self._restore(cancel) if n else -1
            self._bound = sum(binding.n <= restored for binding in self.bindings)
            self._ready = True
        for binding in self.bindings[self._bound :]:
            _, failure = self._set_up("bind", 0, cancel, **binding.fields)
            self._bound += 1
            if failure:
                raise SetupError(f"The session cannot load the inputs. Pass plain data or a file.\n{failure.detail}")
        return None

    def _start(self, cancel: Cancel) -> None:
        assert self._host is not None
        self.restart()
        transport, self._early = self._early or self._connect(), None
        self._link = Link(transport, self._host)
        _, failure = self._set_up("start", START, cancel, **self._setup)
        if failure:
            raise SetupError(f"The session could not start. {failure.detail} Run `fibona doctor` to see why.")

    def _restore(self, cancel: Cancel) -> int:
        """Return the cell that the variables date from, or -1."""
        answer, failure = self._bring_back(cancel)
        if failure:
            # Loading runs the agent's own code, which can crash as any code can. Then the variables are given up.
            self._start(cancel)
            for prelude in self.preludes:
                self._ask("load", self._cell_timeout, cancel, name=prelude.name, code=prelude.code)
        n = answer["n"] if isinstance(answer.get("n"), int) and not failure else -1
        news = f"Variables are as they were after cell {n}." if n >= 0 else "No variables could be brought back."
        if gone := _strings(answer.get("gone")):
            news += f" These could not be kept and are gone: {clip(', '.join(gone), 1500)}."
        loaded = "".join(f" {prelude.name.capitalize()} is loaded." for prelude in self.preludes[:1])
        self._tell(f"The session was restarted; its threads and background processes have ended.{loaded} {news}")
        return int(n)

    def _bring_back(self, cancel: Cancel) -> tuple[Frame, Failure | None]:
        assert self._link is not None
        vault = self._link.transport.vault
        # One at a time, since a small guest has room for no more.
        for text in vault.pieces() if vault else ():
            if failure := self._set_up("piece", self._cell_timeout, cancel, text=text)[1]:
                return {}, failure
        answer, failure = self._set_up("restore", self._cell_timeout, cancel)
        return answer | {"n": vault.latest()} if vault else answer, failure

    def _tell(self, text: str) -> None:
        assert self._host is not None
        self._host.output(f"[{text}]\n")

    def _query(self, kind: str, **fields: object) -> Frame:
        """Ask something that a guest answers even while a cell runs. Empty if it does not."""
        if (link := self._link) is None:
            return {}
        pending = link.ask(kind, **fields)
        pending.changed.wait(QUERY)
        return pending.answer or {}

    def _ask(self, kind: str, limit: float, cancel: Cancel, **fields: object) -> tuple[Frame, Failure | None]:
        """Have the guest do something that runs the agent's code, and stop it after `limit` seconds or on `cancel`."""
        link = self._link
        assert link is not None
        self._deadline = deadline = Deadline(limit)
        link.transport.begin_cell()
        pending = link.ask(kind, **fields)
        self._nudge = pending.changed.set
        with suppress(Stopped), cancel.calling(pending.changed.set):
            while pending.answer is None and not link.gone and not cancel.is_set() and (left := deadline.left()) > 0:
                pending.changed.wait(min(max(left, 0.02), 3600))
                pending.changed.clear()
        if pending.answer is not None:
            error = pending.answer.get("error")
            return pending.answer, None if error is None else Failure("raised", clip(str(error), 30_000))
        if link.gone:
            link.kill()
            return {}, Failure("crashed", f"The session {link.gone}.")
        give_up = time.monotonic() + GRACE
        link.interrupt()
        while pending.answer is None and not link.gone and pending.changed.wait(max(give_up - time.monotonic(), 0)):
            pending.changed.clear()
        late: Frame = pending.answer or {}
        if not late:
            link.kill()
        where = clip(str(late.get("error") or ""), 30_000)
        return {}, Failure("timed out", f"It timed out after {round(deadline.allowed, 1):g} seconds.\n{where}".rstrip())


def _strings(value: object) -> list[str]:
    return [str(entry) for entry in value] if isinstance(value, list) else []
