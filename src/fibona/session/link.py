"""One living guest: the host's requests to it, and its calls of the host."""

import itertools
import threading
from collections import deque

from fibona.core.ports import Host
from fibona.errors import CellError, Stopped
from fibona.session import frames
from fibona.session.frames import BrokenFrame, Frame
from fibona.session.transport import Transport

# Guests hold further calls back, so only a broken one goes past these.
MAX_CALLS = 512
MAX_BACKLOG_BYTES = 256 << 20


class Pending:
    """A request that the guest has yet to answer. `changed` is also set when the guest is gone."""

    def __init__(self) -> None:
        self.changed = threading.Event()
        self.answer: Frame | None = None


class Link:
    def __init__(self, transport: Transport, host: Host) -> None:
        self.transport = transport
        #: Why the guest is gone, once it is.
        self.gone: str | None = None
        self._host = host
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._pending: dict[int, Pending] = {}
        self._backlog: deque[memoryview] = deque()
        self._writer: threading.Thread | None = None
        self._calls: list[threading.Thread] = []
        self._reader = threading.Thread(target=self._read, name="fibona-guest", daemon=True)
        self._reader.start()

    def ask(self, kind: str, **fields: object) -> Pending:
        pending, number = Pending(), next(self._ids)
        with self._lock:
            self._pending[number] = pending
            if self.gone:
                pending.changed.set()
        self._send({"type": kind, "id": number, **fields})
        return pending

    def interrupt(self) -> None:
        self.transport.interrupt(self._send_bytes)

    def settle(self) -> None:
        """Wait for the calls being served, which the caller has cancelled."""
        for thread in self._calls[:]:
            thread.join()

    def kill(self, why: str = "was stopped") -> None:
        self._lose(why)
        self._reader.join()

    def close(self) -> None:
        self.kill()
        if self._writer:
            self._writer.join()
        self.transport.close()

    def _lose(self, why: str) -> None:
        with self._lock:
            self.gone = self.gone or why
            for pending in self._pending.values():
                pending.changed.set()
        self.transport.kill()

    def _read(self) -> None:
        why = "was lost"
        try:
            for frame in self.transport.messages():
                self._take(frame)
            why = self.gone or self.transport.cause()
        except BrokenFrame as broken:
            why = str(broken)
        finally:
            self._lose(why)

    def _take(self, frame: Frame) -> None:
        match frame:
            case {"type": "output", "text": str(text)}:
                self._host.output(text)
            case {"type": "piece", "text": str(text)} if self.transport.vault:
                self.transport.vault.add(text)
            case {"type": "done", "id": int(number)} if number in self._pending:
                with self._lock:
                    pending = self._pending.pop(number)
                pending.answer = frame
                pending.changed.set()
            case {"type": "call", "id": int(), "name": str(), "cell": int(), "arguments": dict()}:
                self._calls = [thread for thread in self._calls if thread.is_alive()]
                if len(self._calls) >= MAX_CALLS:
                    raise BrokenFrame(f"made more than {MAX_CALLS} calls at once")
                thread = threading.Thread(target=self._serve, args=(frame,), name="fibona-call", daemon=True)
                thread.start()
                self._calls.append(thread)
            case _:
                raise BrokenFrame(f"sent a malformed {frame['type'][:40]!r} message")

    def _serve(self, call: Frame) -> None:
        outcome: Frame
        try:
            outcome = {"value": self._host.call(call["name"], call["cell"], call["arguments"])}
        except Stopped as stop:
            outcome = {"error": "Stop", "message": str(stop)}
        except CellError as error:
            outcome = {"error": error.kind, "message": str(error)}
        except Exception as error:  # Unanswered, the cell would wait for ever.
            outcome = {"error": "RuntimeError", "message": f"The host could not serve {call['name']}: {error!r}"}
        self._send({"type": "return", "id": call["id"], **outcome})

    def _send(self, frame: Frame) -> None:
        self._send_bytes(frames.encode(frame))

    def _send_bytes(self, message: bytes) -> None:
        """Never blocks: a guest that has stopped reading must not keep the host from stopping it."""
        data = memoryview(message)
        with self._lock:
            if self.gone:
                return
            if self._backlog:
                self._backlog.append(data)
            elif rest := self._write(data, wait=False):
                self._backlog.append(rest)
                self._writer = threading.Thread(target=self._write_backlog, name="fibona-writer", daemon=True)
                self._writer.start()
            flooded = sum(map(len, self._backlog)) > MAX_BACKLOG_BYTES
        if flooded:
            self._lose("stopped reading the host's messages")

    def _write(self, data: memoryview, *, wait: bool) -> memoryview:
        """Return what is left to send."""
        try:
            return data[self.transport.write(data, wait=wait) :]
        except OSError:
            return data[:0]  # The reader learns why.

    def _write_backlog(self) -> None:
        while True:
            rest = self._backlog[0]
            while rest:
                rest = self._write(rest, wait=True)
            with self._lock:
                self._backlog.popleft()
                if not self._backlog:
                    return
