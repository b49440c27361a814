"""Just enough of an HTTP server. `http.server` takes half a second to stop, and leaves kept connections open."""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import BinaryIO, Literal, NamedTuple


class Incoming(NamedTuple):
    path: str
    #: With lower-case names.
    headers: dict[str, str]
    body: bytes


class Outgoing(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    #: After the body: end it properly, drop the connection, or send nothing more.
    then: Literal["end", "drop", "hang"] = "end"


class Server:
    """Listens on a free port of loopback until it is closed, with a thread for each connection."""

    def __init__(self, answer: Callable[[Incoming], Outgoing]) -> None:
        self._answer = answer
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        #: How many have been accepted.
        self.connections = 0
        self.closing = threading.Event()
        self._open: dict[socket.socket, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, name="scripted-endpoint", daemon=True)
        self._acceptor.start()

    def hang_up(self) -> None:
        """Drop every open connection."""
        for connection, thread in self._open.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            # A function in the script may be waiting for something that never comes.
            thread.join(timeout=2)

    def close(self) -> None:
        if not self.closing.is_set():
            self.closing.set()
            # The one portable way to wake `accept`.
            with suppress(OSError), socket.socket() as knock:
                knock.connect(("127.0.0.1", self.port))
            self._acceptor.join()
            self.hang_up()

    def _accept(self) -> None:
        with self._listener:
            while True:
                connection, _ = self._listener.accept()
                if self.closing.is_set():
                    return connection.close()
                self.connections += 1
                thread = threading.Thread(target=self._serve, args=[connection], name="scripted-reply", daemon=True)
                self._open[connection] = thread
                thread.start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError), connection, connection.makefile("rb") as stream:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while incoming := _read(stream):
                outgoing = self._answer(incoming)
                connection.sendall(_write(outgoing))
                if outgoing.then == "hang":
                    stream.read(1)
                if outgoing.then != "end" or incoming.headers.get("connection", "").lower() == "close":
                    break
        del self._open[connection]


def _read(stream: BinaryIO) -> Incoming | None:
    words = stream.readline().decode("latin-1").split()
    headers = {}
    while line := stream.readline().decode("latin-1").strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    length = int(headers.get("content-length", 0))
    body = stream.read(length)
    return Incoming(words[1], headers, body) if len(words) == 3 and len(body) == length else None


def _write(outgoing: Outgoing) -> bytes:
    headers = {"content-type": "application/json", **outgoing.headers, "transfer-encoding": "chunked"}
    head = f"HTTP/1.1 {outgoing.status} Scripted\r\n" + "".join(f"{n}: {v}\r\n" for n, v in headers.items()) + "\r\n"
    chunk = b"%x\r\n%b\r\n" % (len(outgoing.body), outgoing.body) if outgoing.body else b""
    return head.encode("latin-1") + chunk + (b"0\r\n\r\n" if outgoing.then == "end" else b"")
