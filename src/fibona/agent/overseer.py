"""The user's side of a turn: what must happen before a cell runs, and before a result is accepted."""

from __future__ import annotations

import os
import select
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fibona.agent.answer import Shape
from fibona.core.cancel import Cancel
from fibona.core.events import CellEnded
from fibona.core.records import Failure, Json, Submission
from fibona.core.text import Spool, clip
from fibona.errors import Stopped
from fibona.sandbox.policy import Sandbox

T = TypeVar("T")
#: Given a cell that the model wrote, returns the cell to run, edited or not, or the user's reason for refusing it.
Confirm = Callable[[Submission], Submission | str]
#: Journals hold this, and `is_refusal` reads it back, so it is part of the stored format.
REFUSED = "The user refused to run it."


def is_refusal(end: CellEnded) -> bool:
    """The cell never ran, unlike one whose result was not accepted."""
    return end.failure == "was not accepted" and (end.error or "").startswith(REFUSED)


def interruptibly(work: Callable[[], T], cancel: Cancel) -> T:
    """Call the user's code, which may block for ever, and raise `Stopped` without it once `cancel` is set."""
    done, outcome = threading.Event(), list[Any]()

    def attempt() -> None:
        try:
            outcome.extend([work(), None])
        except BaseException as error:
            outcome.extend([None, error])
        done.set()

    with cancel.calling(done.set):
        threading.Thread(target=attempt, name="fibona-callback", daemon=True).start()
        done.wait()
    cancel.check()
    value: T = outcome[0]
    if outcome[1]:
        raise outcome[1]
    return value


@dataclass
class Overseer:
    sandbox: Sandbox
    #: The environment of the `check` command, and how long it may take.
    environ: Callable[[Sandbox], Mapping[str, str]]
    timeout: float
    check: str | None
    confirm: Confirm | None
    #: Tells the user.
    notice: Callable[[str], object]
    shape: Shape | None = None
    #: Each is called before every cell.
    gates: list[Callable[[Submission, Cancel], object]] = field(default_factory=list)
    #: Each may add to what the model is told of a failure.
    hints: list[Callable[[Failure], str | None]] = field(default_factory=list)

    def approve(self, cell: Submission, cancel: Cancel) -> Submission | Failure:
        for gate in self.gates:
            gate(cell, cancel)
        if self.confirm is None or cell.origin not in ("model", "code"):
            return cell
        confirm = self.confirm
        verdict = interruptibly(lambda: confirm(cell), cancel)
        if isinstance(verdict, str):
            return Failure("was not accepted", f"{REFUSED} {verdict}".strip())
        return verdict

    def tidy(self) -> list[str]:
        return self.sandbox.after_cell()

    def accept(self, result: Json, cancel: Cancel) -> Failure | None:
        try:
            if self.shape:
                self.shape.read(result)
        except ValueError as error:
            assert self.shape is not None
            return Failure("was not accepted", f"The result does not fit.\n{error}\n{self.shape.describe()}")
        if self.check:
            self.notice(f"Checking: {self.check}")
            try:
                code, output = run_command(self.sandbox, self.check, self.environ(self.sandbox), self.timeout, cancel)
            except Stopped:
                return Failure("was cut off", f"The run was stopped during the user's check, `{self.check}`.")
            if code != 0:
                how = f"timed out after {self.timeout:g} seconds" if code is None else f"failed with exit code {code}"
                text = f"The task is not done: the user's check, `{self.check}`, {how}.\n{clip(output, 20_000)}"
                return Failure("was not accepted", text.rstrip())
        return None

    def explain(self, failure: Failure, output: str) -> Failure:
        hint = self.sandbox.explain(f"{clip(output, 20_000)}\n{failure.detail}")
        hints = filter(None, [hint, *(more(failure) for more in self.hints)])
        return failure._replace(detail="\n".join([failure.detail, *hints]))


def run_command(
    sandbox: Sandbox, command: str, env: Mapping[str, str], timeout: float, cancel: Cancel
) -> tuple[int | None, str]:
    """Run a shell command in a fresh sandbox. Return its exit code, or None after `timeout`, and its output."""
    from codecs import getincrementaldecoder

    ours, theirs = os.pipe()
    try:
        try:
            shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
            process = sandbox.launch([shell, "-c", command], output=theirs, env=env)
        finally:
            os.close(theirs)
        try:
            spool, decoder, output = Spool(()), getincrementaldecoder("utf-8")("replace"), ""
            poll, began = select.poll(), time.monotonic()
            poll.register(ours, select.POLLIN)
            code, reading = None, True
            while code is None and not 0 < timeout < time.monotonic() - began:
                cancel.check()
                if not reading:
                    code = process.wait(0.05)
                elif poll.poll(50):
                    reading = bool(data := os.read(ours, 1 << 16))
                    output += spool.add(decoder.decode(data))
            return code, output + spool.flush()
        finally:
            process.kill()
    finally:
        os.close(ours)
