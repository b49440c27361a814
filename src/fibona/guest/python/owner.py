"""Which cell the running code belongs to, so that a thread of an earlier cell cannot hand over for a later one."""

from __future__ import annotations

import sys
import threading
from contextvars import ContextVar, copy_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: The number of the cell that is running, or ran last.
current = 0
# Tasks and `asyncio.to_thread` carry this by themselves. Threads and pools are made to, below.
_cell: ContextVar[int] = ContextVar("fibona_cell")


def begin(n: int) -> None:
    global current
    current = n
    _cell.set(n)


def owner() -> int:
    return _cell.get(getattr(threading.current_thread(), "_fibona_cell", current))


def follow_threads() -> None:
    start = threading.Thread.start

    def start_for_cell(thread: threading.Thread) -> None:
        vars(thread)["_fibona_cell"] = owner()
        _follow_pools()
        start(thread)

    threading.Thread.start = start_for_cell  # type: ignore[method-assign, assignment]


def _follow_pools() -> None:
    """A pool's threads outlive their cell, so there the work belongs to the cell that submitted it."""
    pool = getattr(sys.modules.get("concurrent.futures.thread"), "ThreadPoolExecutor", None)
    if pool is None or hasattr(pool, "_fibona_submit"):
        return

    def submit(self: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        context = copy_context()
        context.run(_cell.set, owner())
        return self._fibona_submit(context.run, work, *args, **kwargs)

    pool._fibona_submit, pool.submit = pool.submit, submit
