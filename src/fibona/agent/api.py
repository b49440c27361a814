"""The entry point of the library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Unpack

from fibona.agent.overseer import Confirm
from fibona.agent.runner import Caller, Given, Job, Result, Runner, finish
from fibona.agent.session import Session
from fibona.agent.settings import Settings, checked
from fibona.core.cancel import Cancel
from fibona.core.events import Event


class Agent(Runner):
    """Settings for runs; see docs/library.md. It holds nothing open, and any number of threads can share one."""

    def __init__(self, **settings: Unpack[Settings]) -> None:
        self.settings = checked(settings)

    def session(self, resume: str | None = None, *, chat: bool = True, confirm: Confirm | None = None) -> Session:
        """Several turns over one guest. Use it in a `with` block.

        `resume` is the id of a run to go on with, or "" for the latest in the workspace. It keeps its own settings,
        but for those that this agent was given. In a `chat`, a reply in prose can end a turn.
        """
        return Session(self.settings, resume, chat=chat, confirm=confirm)

    def resume(
        self,
        run: str | None = None,
        message: str | None = None,
        *,
        on_event: Callable[[Event], object] | None = None,
        cancel: Cancel | None = None,
    ) -> Result:
        """Go on with a run, by default the latest in the workspace. A finished one needs a `message`."""
        return finish(self.job(message, {}, resume=run or ""), on_event, cancel)

    def job(self, task: str | None, given: Given, resume: str | None = None) -> Job:
        def alone(caller: Caller) -> Result:
            with self.session(resume, chat=False) as session:
                return session.turn(task, given, caller)

        return alone
