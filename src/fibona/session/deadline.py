"""A cell's timeout, which stands still while the cell waits for the model or the user."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Deadline:
    def __init__(self, seconds: float) -> None:
        """0 seconds is no limit."""
        self.allowed = seconds or math.inf
        self._lock = threading.Lock()
        self._used = 0.0
        self._since = time.monotonic()
        self._waits = 0

    def left(self) -> float:
        with self._lock:
            self._count()
            return self.allowed - self._used

    def extend(self, seconds: float) -> None:
        """Leave at least this long from now."""
        with self._lock:
            self._count()
            self.allowed = max(self.allowed, self._used + seconds)

    def shorten(self, seconds: float) -> None:
        with self._lock:
            self._count()
            self.allowed = min(self.allowed, self._used + seconds)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._wait(1)
        try:
            yield
        finally:
            self._wait(-1)

    def _wait(self, change: int) -> None:
        with self._lock:
            self._count()
            self._waits += change

    def _count(self) -> None:
        before, self._since = self._since, time.monotonic()
        if not self._waits:
            self._used += self._since - before
