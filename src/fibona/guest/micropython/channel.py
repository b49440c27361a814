"""The guest's end of the protocol. It has one thread, so it answers the host's questions while it waits for a call."""

import gc
import json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

try:
    from _thread import get_ident
except ImportError:
    get_ident = int

MAX_FRAME_BYTES = 32 << 20
PACKET_BYTES = 496


class Stop(BaseException):
    """The task or the run is over. Not an `Exception`, so that `except Exception` lets it through."""


class HungUp(BaseException):
    """The host is gone."""


class ProviderError(RuntimeError):
    pass


ERRORS = {"Stop": Stop, "ProviderError": ProviderError, "ValueError": ValueError, "EOFError": EOFError}


class Channel:
    def open(self, mark: str, answer: "Any") -> None:
        """With a `mark`, messages share the standard streams with the output. `answer` serves a request."""
        self._mark, self._answer, self._thread = mark.encode(), answer, get_ident()
        self._calls = 0
        #: The number of the running cell.
        self.cell = 0
        if mark:
            self._in, self._out = sys.stdin.buffer, sys.stdout.buffer
            self._out.write(self._mark + b"\x1f")
        else:
            self._in = self._out = open(3, "r+b")  # noqa: SIM115

    def send(self, frame: "dict[str, Any]") -> None:
        data = memoryview(json.dumps(frame))  # type: ignore[arg-type]
        if len(data) >= MAX_FRAME_BYTES:
            raise ValueError(f"That is {len(data)} bytes, and the limit is {MAX_FRAME_BYTES}. Put it in a file.")
        step = PACKET_BYTES if self._mark else 1 << 16
        for at in range(0, len(data), step):
            part = bytes(data[at : at + step]) + (b"\n" if at + step >= len(data) else b"")
            self._out.write(self._mark + part + b"\x1f" if self._mark else part)

    def receive(self) -> "Any":
        """A message that is too large for the heap is skipped, and comes as its type and number with an error."""
        head = self._in.readline(200)
        while head in (b"\n", b"\r\n", b"\r\r\n"):
            head = self._in.readline(200)
        if head == b"\x03\n":  # No terminal has made a signal of it.
            raise KeyboardInterrupt
        if not head.startswith(b"{"):
            raise HungUp
        part = head
        try:
            line = bytearray(head)
            while part and part[-1] != 10:
                part = self._in.readline(1024)
                line.extend(part)
            return json.loads(line)
        except MemoryError:
            line = bytearray()
            gc.collect()
        while part and part[-1] != 10:
            part = self._in.readline(200)
        # The host puts these two first.
        frame = json.loads(b",".join(head.split(b",", 2)[:2]) + b"}")
        frame["error"], frame["message"] = "MemoryError", "MemoryError: the host's message does not fit in the heap."
        return frame

    def call(self, name: str, arguments: "dict[str, Any]") -> "Any":
        if get_ident() != self._thread:
            raise RuntimeError("In MicroPython only a cell's own thread can call the host.")
        self._calls += 1
        self.send({"type": "call", "id": self._calls, "name": name, "cell": self.cell, "arguments": arguments})
        while True:
            frame = self.receive()
            if frame["type"] != "return":
                self._answer(frame)
            elif frame["id"] == self._calls:
                if "error" in frame:
                    raise ERRORS.get(frame["error"], RuntimeError)(frame["message"])
                return frame["value"]


channel = Channel()
