"""The guest's end of the protocol: a thread that reads frames, and calls that wait for their answers."""

from __future__ import annotations

import _thread
import os
import sys
from _queue import SimpleQueue
from itertools import count
from json import JSONEncoder, loads
from threading import Lock, Semaphore, get_ident, main_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    Frame = dict[str, Any]

MAX_FRAME_BYTES = 32 << 20
MAX_CALLS = 256


class Stop(BaseException):
    """The task or the run is over. Not an `Exception`, so that `except Exception` lets it through."""


class ProviderError(RuntimeError):
    """The provider refuses this input."""


ERRORS: dict[str, type[BaseException]] = {
    error.__name__: error for error in (Stop, ProviderError, ValueError, EOFError, TimeoutError)
}


def _unsendable(value: object) -> NoReturn:
    raise TypeError(f"A {type(value).__name__} cannot be sent to the host. Pass it as text or JSON data.")


_encode = JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_unsendable).encode


class Channel:
    def __init__(self) -> None:
        #: The host's requests that run the agent's code, and so belong on the main thread.
        self.requests: SimpleQueue[Frame] = SimpleQueue()
        #: The main thread is running the agent's code.
        self.interruptible = False
        self._writing = Lock()
        self._shielded = self._interrupted = False
        self._ids = count(1)
        self._room = Semaphore(MAX_CALLS)
        self._waiting: dict[int, SimpleQueue[Frame]] = {}
        self._fds: list[int] = []

    def open(self, incoming: int, outgoing: int, at_once: dict[str, Callable[[Frame], Frame]]) -> None:
        """`at_once` has the requests that are answered on the reading thread, even while a cell runs."""
        # The copies are not inherited, so no program that a cell starts can write into the protocol.
        self._fds = [os.dup(incoming), os.dup(outgoing)]
        for fd in {incoming, outgoing}:
            os.close(fd)
        os.register_at_fork(after_in_child=self._forget)
        # Not a `threading.Thread`: a cell that joins all of those must not wait for this one.
        _thread.start_new_thread(self._read, (at_once,))

    def call(self, name: str, cell: int, arguments: Frame) -> Any:
        if not self._fds:
            raise RuntimeError("Only the session itself can call the host, not a process forked from it. Use threads.")
        number, mailbox = next(self._ids), SimpleQueue["Frame"]()
        with self._room:
            self._waiting[number] = mailbox
            try:
                self.send({"type": "call", "id": number, "name": name, "cell": cell, "arguments": arguments})
                answer = mailbox.get()
            finally:
                del self._waiting[number]
        if "error" in answer:
            raise ERRORS.get(answer["error"], RuntimeError)(answer["message"])
        return answer["value"]

    def send(self, frame: Frame) -> None:
        if not self._fds:
            os._exit(0)  # A forked copy of the session has run to the end of its cell.
        data = memoryview(_encode(frame).encode(errors="replace") + b"\n")
        if len(data) > MAX_FRAME_BYTES:
            raise ValueError(f"That is {len(data):,} bytes, and the limit is {MAX_FRAME_BYTES:,}. Put it in a file.")
        on_main = get_ident() == main_thread().ident
        with self._writing:
            self._shielded = on_main
            try:
                while data:
                    data = data[os.write(self._fds[1], data) :]
            finally:
                self._shielded = False
        if on_main and self._interrupted:
            self._interrupted = False
            self.interrupt()

    def interrupt(self, *_: object) -> None:
        """The handler of SIGINT, which must not tear a frame."""
        if self._shielded:
            self._interrupted = True
        elif self.interruptible:
            raise KeyboardInterrupt

    def _read(self, at_once: dict[str, Callable[[Frame], Frame]]) -> None:
        try:
            for line in open(self._fds[0], "rb", closefd=False):  # noqa: SIM115
                frame = loads(line)
                if frame["type"] == "return":
                    if mailbox := self._waiting.get(frame["id"]):
                        mailbox.put(frame)
                elif frame["type"] in at_once:
                    self.send({"type": "done", "id": frame["id"], **at_once[frame["type"]](frame)})
                else:
                    self.requests.put(frame)
        except BaseException as error:
            print(f"The session lost its channel to the host: {error!r}", file=sys.__stderr__)
        finally:
            os._exit(1)

    def _forget(self) -> None:
        while self._fds:
            os.close(self._fds.pop())


channel = Channel()
