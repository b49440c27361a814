"""One session of an editor's. The protocol has no question in mid-turn that all editors can show, so a cell's `input()`
ends the prompt while the turn waits, and the next prompt is its answer."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Literal

from fibona.agent import Agent, Result
from fibona.agent.runner import Caller
from fibona.agent.settings import Settings
from fibona.core.cancel import Cancel
from fibona.core.events import Event
from fibona.errors import ProviderError, SetupError
from fibona.ui.acp.handover import read_prompt
from fibona.ui.acp.updates import Update, Updates

StopReason = Literal["end_turn", "max_turn_requests", "cancelled"]
News = Event | Future[str] | Result | Exception


class Conversation:
    def __init__(self, settings: Settings, resume: str | None, loop: asyncio.AbstractEventLoop) -> None:
        """Blocks while the session opens, so make it off the `loop`."""
        self._loop, self._news, self._updates = loop, asyncio.Queue[News](), Updates()
        self._cancel = Cancel()
        self._question: Future[str] | None = None
        self._busy = False
        mine: Settings = {**settings, "on_input": self._ask}
        self.session = Agent(**mine).session(resume)

    def cancel(self) -> None:
        self._cancel.set()

    async def prompt(self, blocks: Sequence[object], send: Callable[[Update], Awaitable[None]]) -> StopReason:
        if self._busy:
            raise SetupError("This session is in the middle of a turn. Wait for it, or cancel it.")
        self._busy = True
        try:
            with TemporaryDirectory(prefix="fibona-") as folder:
                text, files = read_prompt(blocks, Path(folder))
                question, self._question = self._question, None
                if question and (self._cancel.is_set() or self.session.loop.over.is_set()):
                    await self._follow(send)  # The turn that asked has ended since.
                    question = None
                if question is None:
                    self._begin(text, files)
                elif files:
                    self._question = question
                    raise SetupError("The agent is waiting for an answer, which can only be text. Send it alone.")
                else:
                    question.set_result(text)
                return await self._follow(send)
        finally:
            self._busy = False

    def _begin(self, task: str, files: list[Path]) -> None:
        self._cancel = Cancel()

        def work() -> None:
            try:
                self._put(self.session.turn(task, {"files": files}, Caller(self._put, self._cancel)))
            except Exception as error:
                self._put(error)

        Thread(target=work, name="fibona-run", daemon=True).start()

    async def _follow(self, send: Callable[[Update], Awaitable[None]]) -> StopReason:
        while isinstance(news := await self._news.get(), Event):
            for update in self._updates.of(news):
                await send(update)
        if isinstance(news, Future):
            self._question = news
            return await self._follow(send) if self._cancel.is_set() else "end_turn"
        self._question = None
        if isinstance(news, Exception):
            raise news
        if self._cancel.is_set():
            return "cancelled"
        if news.status == "provider_error":
            raise ProviderError(news.reason)
        return "max_turn_requests" if news.status == "limit" else "end_turn"

    def _put(self, news: News) -> None:
        self._loop.call_soon_threadsafe(self._news.put_nowait, news)

    def _ask(self, question: str) -> str:
        self._put(answer := Future[str]())
        return answer.result()
