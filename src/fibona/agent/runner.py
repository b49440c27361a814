"""Four ways to wait for one job: blocking or async, for its result or for its events.

The job always has a thread of its own. So a `KeyboardInterrupt` or a cancelled task never lands in the middle of the
engine, no signal handler is needed, and a running event loop, as in a notebook, is no obstacle.
"""

from __future__ import annotations

import threading
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypedDict, Unpack

from fibona.agent.settings import PathLike
from fibona.core.cancel import Cancel
from fibona.core.events import Event
from fibona.core.records import Status, Usage

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


@dataclass
class Result:
    """The fields of the `end` event, and then why the run stopped short and which files it changed."""

    run: str
    status: Status
    #: What `quit` gave; an instance of `output`, if that is a type.
    result: Any
    cells: int
    repairs: int
    requests: int
    usage: Usage
    cost: float | None
    reason: str | None
    changed: dict[str, str]


class Given(TypedDict, total=False):
    """What may come with a task."""

    #: Paths, and open binary files such as a pipe.
    files: Sequence[PathLike | BinaryIO]
    #: Variables for the session.
    inputs: Mapping[str, object]
    #: A JSON Schema or a type, which the result must fit.
    output: object


class Caller(NamedTuple):
    on_event: Callable[[Event], object]
    cancel: Cancel
    #: Where the caller's coroutines run.
    loop: AbstractEventLoop | None = None


Job = Callable[[Caller], Result]


def _start(job: Job, caller: Caller, deliver: Callable[[Result | BaseException], object]) -> threading.Thread:
    def work() -> None:
        try:
            outcome: Result | BaseException = job(caller)
        except BaseException as error:
            outcome = error
        deliver(outcome)

    thread = threading.Thread(target=work, name="fibona-run", daemon=True)
    thread.start()
    return thread


def follow(job: Job, *, quiet: bool = False, cancel: Cancel | None = None) -> Generator[Event, None, Result]:
    queue: SimpleQueue[Event | Result | BaseException] = SimpleQueue()
    caller = Caller((lambda event: None) if quiet else queue.put, cancel or Cancel())
    thread = _start(job, caller, queue.put)
    try:
        while isinstance(news := queue.get(), Event):
            yield news
    except BaseException:
        caller.cancel.set()
        raise
    finally:
        thread.join()
    if isinstance(news, BaseException):
        raise news
    return news


def finish(job: Job, on_event: Callable[[Event], object] | None = None, cancel: Cancel | None = None) -> Result:
    stream = follow(job, quiet=on_event is None, cancel=cancel)
    try:
        while True:
            event = next(stream)
            assert on_event is not None
            on_event(event)
    except StopIteration as done:
        result: Result = done.value
        return result
    finally:
        stream.close()


async def _afollow(job: Job, *, quiet: bool) -> AsyncGenerator[Event | Result, None]:
    import asyncio

    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    queue: asyncio.Queue[Event | Result | BaseException] = asyncio.Queue()

    def put(news: Event | Result | BaseException) -> None:
        try:
            loop.call_soon_threadsafe(queue.put_nowait, news)
            if not isinstance(news, Event):
                loop.call_soon_threadsafe(ended.set)
        except RuntimeError:  # The loop has closed, so nobody is listening.
            caller.cancel.set()

    caller = Caller((lambda event: None) if quiet else put, Cancel(), loop)
    thread = _start(job, caller, put)
    try:
        while isinstance(news := await queue.get(), Event):
            yield news
    finally:
        caller.cancel.set()
        await ended.wait()
        thread.join()
    if isinstance(news, BaseException):
        raise news
    yield news


class Runner:
    def job(self, task: str | None, given: Given) -> Job:
        raise NotImplementedError

    def run(
        self,
        task: str | None,
        *,
        on_event: Callable[[Event], object] | None = None,
        cancel: Cancel | None = None,
        **given: Unpack[Given],
    ) -> Result:
        """Do the task. `on_event` is called on this thread. Setting `cancel`, from any, ends it as `interrupted`."""
        return finish(self.job(task, given), on_event, cancel)

    def stream(self, task: str | None, **given: Unpack[Given]) -> Generator[Event, None, Result]:
        """Do the task and yield its events, the last of which is `end`. Leaving early stops it."""
        return follow(self.job(task, given))

    async def arun(self, task: str | None, **given: Unpack[Given]) -> Result:
        """As `run`. Cancelling stops it."""
        [result] = [news async for news in _afollow(self.job(task, given), quiet=True)]
        assert isinstance(result, Result)
        return result

    async def astream(self, task: str | None, **given: Unpack[Given]) -> AsyncGenerator[Event, None]:
        """As `stream`."""
        from contextlib import aclosing

        async with aclosing(_afollow(self.job(task, given), quiet=False)) as stream:
            async for news in stream:
                if isinstance(news, Event):
                    yield news
