"""HTTP over kept-alive connections, where every wait can be cancelled. Redirects are never followed.

The providers' SDKs take about a second to import, and 30 ms to send a long input. `http.client` is quick, but has no
way to interrupt a connect, so the sockets are opened here and handed to it.
"""

import errno
import os
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.parse import SplitResult

from fibona.core.cancel import Cancel
from fibona.errors import Stopped
from fibona.models.address import authority, basic_auth, port, proxy_for
from fibona.models.faults import Fault

_CONNECT_TIMEOUT = 10
#: Routers forget idle connections without a word, and a request on one would wait for the whole stall timeout.
_LONGEST_IDLE = 55
_CANCEL_POLL = 0.01
_tls_lock = threading.Lock()


class Response:
    def __init__(self, raw: HTTPResponse, timeout: float) -> None:
        self._raw = raw
        self._timeout = timeout
        self.status = raw.status
        self.headers = {name.lower(): value for name, value in raw.getheaders()}

    def chunks(self) -> Iterator[bytes]:
        """The body, as it arrives."""
        try:
            while chunk := self._raw.read1(1 << 16):
                yield chunk
        except (OSError, HTTPException) as error:
            raise _broken(error, self._timeout, billed=self.status == 200) from None

    def read(self, limit: int) -> bytes:
        """The body, or about `limit` bytes of it."""
        body = bytearray()
        for chunk in self.chunks():
            body += chunk
            if len(body) >= limit:
                break
        return bytes(body)


class _Line:
    """One connection, which another thread may cut."""

    def __init__(self) -> None:
        self.http = HTTPConnection("")
        self.http.auto_open = 0
        self.sock: socket.socket | None = None
        self.response: HTTPResponse | None = None
        self.idle_since = 0.0
        self.was_cut = False

    def hold(self, sock: socket.socket) -> None:
        self.sock = self.http.sock = sock
        if self.was_cut:
            raise ConnectionAbortedError

    def cut(self) -> None:
        self.was_cut = True
        if sock := self.sock:
            # Closing would not wake a blocked read, and SSLSocket's own shutdown is not safe from another thread.
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def usable(self) -> bool:
        fresh = time.monotonic() - self.idle_since < _LONGEST_IDLE
        return fresh and self.sock is not None and not _ready(self.sock, selectors.EVENT_READ, 0)

    def drain(self, timeout: float) -> bool:
        """Read the end of the body's framing, if it comes at once, so that the connection can serve again."""
        if self.sock is None or self.response is None or self.response.will_close:
            return False
        try:
            self.sock.settimeout(0.05)
            ended = any(not self.response.read1(1 << 16) for _ in range(4))
            self.sock.settimeout(timeout)
        except (OSError, HTTPException, ValueError):
            return False
        self.response.close()
        return ended

    def close(self) -> None:
        if self.response:
            self.response.close()
        self.http.close()
        self.sock = None


class Transport:
    """The connections to one server. Safe from many threads."""

    def __init__(self, url: SplitResult, environ: Mapping[str, str], timeout: float) -> None:
        self._url = url
        self._timeout = timeout
        self._trusted = environ.get("SSL_CERT_FILE") or None, environ.get("SSL_CERT_DIR") or None
        self._proxy = proxy_for(url, environ)
        login = basic_auth(self._proxy) if self._proxy else None
        self._proxy_headers = {"Proxy-Authorization": login} if login else {}
        self._lock = threading.Lock()
        self._idle: list[_Line] = []
        self._closed = Cancel()

    def warm(self) -> None:
        if self._url.scheme == "https":
            with suppress(Fault):  # The first request reports it.
                self._tls()

    @contextmanager
    def request(self, path: str, headers: Mapping[str, str], body: bytes | None, cancel: Cancel) -> Iterator[Response]:
        """Trouble on the wire is a `Fault`. So is a cancel, once the request may have been sent."""
        line = self._take()
        keep = False
        try:
            with cancel.calling(line.cut), self._closed.calling(line.cut):
                yield Response(self._exchange(line, path, headers, body), self._timeout)
                keep = line.drain(self._timeout)
        finally:
            # A signal that came within the block may be about to cut the line.
            self._give_back(line, keep and not cancel.is_set())

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            idle, self._idle = self._idle, []
        for line in idle:
            line.close()

    def _exchange(self, line: _Line, path: str, headers: Mapping[str, str], body: bytes | None) -> HTTPResponse:
        while True:
            reused = line.sock is not None
            if not reused:
                self._connect(line)
            try:
                line.response = self._send(line, path, headers, body)
                return line.response
            except (OSError, HTTPException, ValueError) as error:
                # The server may close a kept connection just as we use it. That is not worth a back-off.
                if not reused or line.was_cut or not isinstance(error, ConnectionError | ssl.SSLEOFError):
                    raise _broken(error, self._timeout, billed=True) from None
                line.close()

    def _connect(self, line: _Line) -> None:
        try:
            self._open(line)
        except ssl.SSLCertVerificationError as error:
            advice = "If its authority is your own, name the certificate in SSL_CERT_FILE."
            raise Fault("fatal", f"its certificate is not trusted ({error.verify_message})", advice) from None
        except (OSError, HTTPException) as error:
            advice = "Check --base-url, the network and that the server is running, then resume."
            raise Fault("passing", f"no connection to {authority(self._proxy or self._url)}: {error}", advice) from None

    def _take(self) -> _Line:
        with self._lock:
            while self._idle:
                line = self._idle.pop()
                if line.usable():
                    return line
                line.close()
        return _Line()

    def _give_back(self, line: _Line, keep: bool) -> None:
        with self._lock:
            if keep and not self._closed.is_set():
                line.response, line.idle_since = None, time.monotonic()
                self._idle.append(line)
            else:
                line.close()

    def _send(self, line: _Line, path: str, headers: Mapping[str, str], body: bytes | None) -> HTTPResponse:
        target = f"{path}?{self._url.query}" if self._url.query else path
        headers = {"Host": authority(self._url), **headers}
        if self._proxy and self._url.scheme == "http":
            target = f"http://{authority(self._url)}{target}"
            headers |= self._proxy_headers
        # A server may refuse a large body and hang up before it has all been sent. Its answer says why.
        with suppress(BrokenPipeError, ConnectionResetError):
            line.http.request("GET" if body is None else "POST", target, body, headers)
        return line.http.getresponse()

    def _open(self, line: _Line) -> None:
        patience = min(self._timeout, _CONNECT_TIMEOUT)
        sock = _dial(self._proxy or self._url, line, patience)
        line.hold(sock)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(patience)
        if self._url.scheme == "https":
            if self._proxy:
                self._tunnel(sock)
            sock = self._tls().wrap_socket(sock, server_hostname=self._url.hostname, do_handshake_on_connect=False)
            line.hold(sock)
            sock.do_handshake()
        sock.settimeout(self._timeout)

    def _tunnel(self, sock: socket.socket) -> None:
        target = authority(self._url) if self._url.port else f"{authority(self._url)}:443"
        headers = "".join(f"{name}: {value}\r\n" for name, value in {"Host": target, **self._proxy_headers}.items())
        sock.sendall(f"CONNECT {target} HTTP/1.1\r\n{headers}\r\n".encode())
        with HTTPResponse(sock, method="CONNECT") as answer:
            answer.begin()
        if answer.status != 200:
            message = f"the proxy answered {answer.status} {answer.reason[:200]}"
            raise Fault("passing" if answer.status >= 500 else "fatal", message, "Check HTTPS_PROXY and NO_PROXY.")

    def _tls(self) -> ssl.SSLContext:
        try:
            with _tls_lock:
                return _tls_context(*self._trusted)
        except OSError as error:
            raise Fault("fatal", f"the trusted certificates do not load: {error}", "Check SSL_CERT_FILE.") from None


def _broken(error: Exception, timeout: float, billed: bool) -> Fault:
    if isinstance(error, TimeoutError):
        return Fault("passing", f"the reply stalled for {timeout:g} s", billed=billed)
    return Fault("passing", f"the connection was cut ({type(error).__name__})", billed=billed)


@cache
def _tls_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Shared, since loading the system's certificates takes tens of milliseconds."""
    return ssl.create_default_context(cafile=file, capath=folder)


def _ready(sock: socket.socket, event: int, timeout: float) -> bool:
    with selectors.PollSelector() as selector:
        selector.register(sock, event)
        return bool(selector.select(timeout))


def _dial(url: SplitResult, line: _Line, patience: float) -> socket.socket:
    failure: OSError = ConnectionError("the name has no address")
    for family, kind, protocol, _, address in _resolve(url, line):
        sock = None
        try:
            sock = socket.socket(family, kind, protocol)
            sock.setblocking(False)
            code = sock.connect_ex(address)
            deadline = time.monotonic() + patience
            while code == errno.EINPROGRESS:
                if _ready(sock, selectors.EVENT_WRITE, _CANCEL_POLL):
                    code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                elif line.was_cut or time.monotonic() > deadline:
                    code = errno.ETIMEDOUT
            if not code:
                return sock
            failure = OSError(os.strerror(code))
        except OSError as error:
            failure = error
        if sock:
            sock.close()
    raise failure


def _resolve(url: SplitResult, line: _Line) -> list[Any]:
    # As bytes, since a str would import the IDNA codec.
    where = (url.hostname or "").encode(), port(url)
    with suppress(socket.gaierror):
        return socket.getaddrinfo(*where, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    answers: list[list[Any] | OSError] = []

    def look_up() -> None:
        try:
            answers.append(socket.getaddrinfo(*where, type=socket.SOCK_STREAM))
        except OSError as error:
            answers.append(error)

    # Nothing interrupts the system's resolver, so a cancel leaves this thread to end by itself.
    thread = threading.Thread(target=look_up, name="fibona-resolve", daemon=True)
    thread.start()
    while thread.is_alive():
        if line.was_cut:
            raise Stopped("The cell is over.")
        thread.join(_CANCEL_POLL)
    if isinstance(answers[0], OSError):
        raise answers[0]
    return answers[0]
