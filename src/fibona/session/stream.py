"""A guest at the end of one byte stream: the standard input and output of a command of the user's."""

import codecs
import os
import re
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from fibona.core.text import clip
from fibona.sandbox.policy import Sandbox
from fibona.session.frames import BrokenFrame, Frame, FrameReader
from fibona.session.transport import CHUNK, LocalTransport
from fibona.session.vault import Vault

END = b"\x1f"
MAX_PACKET_BYTES = 4096
# Seconds of silence before a prompt is asked for again, and before the interpreter is given up.
NUDGE, PATIENCE = 2.0, 45.0


class Boot(NamedTuple):
    """How a guest is typed into an interpreter's prompt."""

    #: The first is typed, and each answers with an empty packet when it wants the next. MARK stands for the mark.
    lines: Sequence[str]
    #: What stops a cell.
    interrupt: bytes
    #: If given, nothing is typed before this shows: a terminal drops what comes early, and a board may be busy.
    prompt: bytes = b""


class Packets:
    """Tells the guest's packets, each between the mark and END, from the output around them."""

    def __init__(self, mark: bytes) -> None:
        self._mark, self._held = mark, b""

    def feed(self, data: bytes) -> Iterator[tuple[bool, bytes]]:
        """Each stretch of the stream in order, and whether it is a packet."""
        data, at = self._held + data, 0
        while (start := data.find(self._mark, at)) >= 0 and (end := data.find(END, start)) >= 0:
            if start > at:
                yield False, data[at:start]
            yield True, data[start + len(self._mark) : end]
            at = end + 1
        if start < 0:
            start = data.rfind(self._mark[:1], at)
            start = start if start >= 0 and self._mark.startswith(data[start:]) else len(data)
        if start > at:
            yield False, data[at:start]
        self._held = data[start:]
        if len(self._held) > MAX_PACKET_BYTES:
            raise BrokenFrame(f"sent a packet of more than {MAX_PACKET_BYTES} bytes")


class StreamTransport(LocalTransport):
    def __init__(self, supervisor: Sandbox, command: str, env: Mapping[str, str], boot: Boot, vault: Vault) -> None:
        self._boot, self._command = boot, command
        # Random, so that no file that a cell prints can hold it.
        self._nonce = os.urandom(4).hex()
        self._booted = threading.Event()
        self._said = b""
        super().__init__(supervisor, ["/bin/sh", "-c", f"exec <&3 >&3 3>&-\n{command}"], env, vault)

    def messages(self) -> Iterator[Frame]:
        frames, decoder = FrameReader(), codecs.getincrementaldecoder("utf-8")("replace")
        stretches = self._stretches()
        try:
            terminal = self._send_guest(stretches)
        finally:
            self._booted.set()
        for is_packet, data in stretches:
            if is_packet:
                yield from frames.feed(data)
            elif text := decoder.decode(data):
                yield {"type": "output", "text": text.replace("\r", "") if terminal else text}

    def _stretches(self) -> Iterator[tuple[bool, bytes]]:
        """The command's standard error counts as output. While booting, a silence gives an empty stretch."""
        packets, poll = Packets(b"\x1e" + self._nonce.encode()), select.poll()
        poll.register(self._socket, select.POLLIN)
        poll.register(self._output, select.POLLIN)
        while True:
            ready = dict(poll.poll(None if self._booted.is_set() else NUDGE * 1000))
            if self._output in ready:
                if data := os.read(self._output, CHUNK):
                    yield False, data
                else:
                    poll.unregister(self._output)
            elif not ready:
                yield False, b""
            elif data := self._receive():
                yield from packets.feed(data)
            else:
                return

    def _send_guest(self, stretches: Iterator[tuple[bool, bytes]]) -> bool:
        """Returns whether the stream is a terminal, which doubles the ends of lines."""
        give_up = time.monotonic() + PATIENCE
        lines = [self._boot.lines[0].replace("MARK", self._nonce), *self._boot.lines[1:]]
        prompt, nudges = self._boot.prompt, 0
        self._type(b"\r" if prompt else lines.pop(0).encode())
        for is_packet, data in stretches:
            if is_packet:
                if not lines:
                    return b"\r\n" in self._said
                self._type(lines.pop(0).encode())
                give_up = time.monotonic() + PATIENCE
                continue
            self._said = (self._said + data)[-4000:]
            if prompt and prompt in self._said:
                prompt = b""
                self._type(lines.pop(0).encode())
            elif prompt and not data:
                # Ctrl-C stops a board's program. Ctrl-B leaves its raw prompt, or a guest that an earlier host left.
                # They wait for a second silence, since Ctrl-C would end an interpreter that is still starting.
                self._type(b"\x03\x02\r\n" if (nudges := nudges + 1) > 1 else b"\r")
            if time.monotonic() > give_up:
                raise BrokenFrame(self._failed(f"showed no interpreter within {PATIENCE:g} seconds"))
        raise BrokenFrame(self._failed(self.cause()))

    def _type(self, data: bytes) -> None:
        view = memoryview(data)
        with suppress(OSError):  # The reader learns why.
            while view:
                view = view[super().write(view, wait=True) :]

    def _failed(self, how: str) -> str:
        said = re.sub(r"\s+", " ", self._said.decode(errors="replace")).strip(" .")
        return (
            f"never began, as `{self._command}` {how}{said and f' ({clip(said, 600)})'}. "
            "--guest must start the interpreter of --runtime, and ask for no password"
        )

    def write(self, data: memoryview, *, wait: bool) -> int:
        return super().write(data, wait=wait) if self._booted.wait(None if wait else 0) else 0

    def interrupt(self, send: Callable[[bytes], None]) -> None:
        send(self._boot.interrupt)

    def kill(self) -> None:
        # The end of its input lets the far side clean up, which killing `ssh` or `docker` outright might not.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        self._process.wait(0.3)
        super().kill()
