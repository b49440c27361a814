"""A one-way signal that ends waits in other threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fibona.errors import Stopped


class Cancel:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.RLock()  # A signal handler may call `set`.
        self._actions: list[Callable[[], object]] = []

    def set(self) -> None:
        with self._lock:
            self._event.set()
            actions, self._actions = self._actions, []
        for action in actions:
            action()

    def is_set(self) -> bool:
        return self._event.is_set()

    def check(self, after: float = 0) -> None:
        """Sleep for `after` seconds, and raise `Stopped` as soon as the signal is set."""
        if self._event.wait(after) if after else self._event.is_set():
            raise Stopped("The cell is over.")

    @contextmanager
    def calling(self, action: Callable[[], object]) -> Iterator[None]:
        """As `watching`, but raises `Stopped` if the signal is set already."""
        self.check()
        with self.watching(action):
            yield

    @contextmanager
    def watching(self, action: Callable[[], object]) -> Iterator[None]:
        """Within the block the signal calls `action`, which must not block: at once, if it is set already."""
        with self._lock:
            self._actions.append(action)
        try:
            if self.is_set():
                self.set()
            yield
        finally:
            with self._lock:
                if action in self._actions:
                    self._actions.remove(action)
