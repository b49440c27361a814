"""How messages reach a guest. The local way is a socket for frames, one pipe for output, and signals."""

import codecs
import fcntl
import os
import select
import socket
import sys
import termios
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from fibona.sandbox.policy import Sandbox
from fibona.session.frames import Frame, FrameReader, encode
from fibona.session.vault import Vault

CHUNK = 1 << 16
# Output is gathered for this long, so that a thousand prints are not a thousand events.
GATHER_SECONDS = 0.02
INTERRUPT = encode({"type": "interrupt"})


class Transport(Protocol):
    #: Where the host holds the snapshots of a guest that does not keep its own.
    vault: Vault | None

    def messages(self) -> Iterator[Frame]:
        """Everything from the guest in order, `output` included, until it is gone. May raise `BrokenFrame`."""

    def write(self, data: memoryview, *, wait: bool) -> int:
        """Send some of `data` and say how much; with `wait`, at least a byte. `OSError` if the guest is gone."""

    def begin_cell(self) -> None:
        """Processes that start from now on are the new cell's."""

    def interrupt(self, send: Callable[[bytes], None]) -> None:
        """Interrupt the guest and end the running cell's processes. `send` writes between two messages."""

    def cause(self) -> str:
        """Once `messages` has ended, why. It completes "The session ..."."""

    def kill(self) -> None:
        """End the guest and all that it started, which ends `messages`. May be called again."""

    def close(self) -> None:
        """Free the descriptors, once nothing reads or writes."""


class LocalTransport:
    def __init__(
        self,
        sandbox: Sandbox,
        argv: Sequence[str],
        env: Mapping[str, str],
        vault: Vault | None = None,
        *,
        signals: bool = True,
    ) -> None:
        """Without `signals`, the guest is interrupted by a message."""
        self.vault, self._signals = vault, signals
        self._socket, theirs = socket.socketpair()
        self._output, their_output = os.pipe()
        try:
            self._process = sandbox.launch(argv, output=their_output, channel=theirs.fileno(), env=env)
        except BaseException:
            self.close()
            raise
        finally:
            theirs.close()
            os.close(their_output)
        self._mark = self._process.mark()

    def messages(self) -> Iterator[Frame]:
        frames, decoder = FrameReader(), codecs.getincrementaldecoder("utf-8")("replace")
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        poll.register(self._output, select.POLLIN)
        gathered, due, data = bytearray(), 0.0, None
        while data != b"":
            ready = dict(poll.poll(max(due - time.monotonic(), 0) * 1000 if gathered else None))
            if not gathered:
                due = time.monotonic() + GATHER_SECONDS
            data = None
            if self._socket.fileno() in ready:
                data = self._receive()
                # The guest printed this before it sent the frame. Reading no more than is there keeps a
                # background writer from holding the frame up.
                if waiting := int.from_bytes(fcntl.ioctl(self._output, termios.FIONREAD, bytes(4)), sys.byteorder):
                    gathered += os.read(self._output, waiting)
            elif ready:
                gathered += (more := os.read(self._output, CHUNK))
                if not more:
                    poll.unregister(self._output)
            if gathered and (data is not None or len(gathered) >= CHUNK or time.monotonic() >= due):
                yield {"type": "output", "text": decoder.decode(gathered)}
                gathered.clear()
            if data:
                yield from frames.feed(data)

    def _receive(self) -> bytes:
        try:
            return self._socket.recv(CHUNK)
        except ConnectionError:
            return b""

    def write(self, data: memoryview, *, wait: bool) -> int:
        # A program that embeds the library may have turned SIGPIPE back on.
        flags = getattr(socket, "MSG_NOSIGNAL", 0) | (0 if wait else socket.MSG_DONTWAIT)
        try:
            return self._socket.send(data, flags)
        except BlockingIOError:
            return 0

    def begin_cell(self) -> None:
        self._mark = self._process.mark()

    def interrupt(self, send: Callable[[bytes], None]) -> None:
        if self._signals:
            self._process.interrupt()
        else:
            send(INTERRUPT)
        self._process.kill_since(self._mark)

    def cause(self) -> str:
        return "closed its channel to the host" if self._process.wait(1) is None else self._process.cause()

    def kill(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
        os.close(self._output)
