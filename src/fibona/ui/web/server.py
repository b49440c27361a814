"""HTTP on loopback, for one user."""

import json
import sys
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, unquote

from fibona.agent.settings import MAX_TEXT_BYTES
from fibona.core.records import Json
from fibona.errors import FibonaError, SetupError
from fibona.ui.web.access import Access, Denied
from fibona.ui.web.api import Api, File, NotFound

STATIC = Path(__file__).with_name("static")
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    # With no trusted type allowed, the browser itself refuses to parse any string as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-store",
}


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, api: Api, port: int = 0, announce: Callable[[str], object] = print) -> None:
        # Read once: were Fibona's source in a workspace, a cell could otherwise put its own script in the page.
        self.files = {
            path.name: File(path.read_bytes(), f"{TYPES[path.suffix]}; charset=utf-8")
            for path in STATIC.iterdir()
            if path.suffix in TYPES
        }
        try:
            super().__init__(("127.0.0.1", port), Handler)
        except OSError as error:
            raise SetupError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
        self.api, self.access = api, Access(self.server_address[1], announce)

    def handle_error(self, request: Json, client_address: Json) -> None:
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):  # A tab that was closed.
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        try:
            self._answer()
        except Denied as error:
            self._refuse(HTTPStatus.FORBIDDEN, error)
        except NotFound as error:
            self._refuse(HTTPStatus.NOT_FOUND, error)
        except FibonaError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, error)
        except Exception as error:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"Fibona failed with {error!r}. Its terminal has the rest.")
            raise

    do_POST = do_GET

    def _answer(self) -> None:
        access, files = self.server.access, self.server.files
        access.check_sender(self.headers)
        path, _, rest = self.path.partition("?")
        # The same for everyone, and a module's imports cannot carry a token.
        if (name := path.removeprefix("/static/")) in files:
            return self._send(HTTPStatus.OK, files[name])
        query = dict(parse_qsl(rest))
        access.check_token(query.pop("token", ""))
        if path == "/":
            if self.headers.get("Sec-Fetch-Mode") == "navigate" and access.replace_if_exposed():
                return self._send(HTTPStatus.SEE_OTHER, File(b"", "text/plain"), Location=f"/?token={access.token}")
            return self._send(HTTPStatus.OK, files["index.html"])
        given = self._body() if self.command == "POST" else query
        answer = self.server.api.answer(self.command, unquote(path), given)
        if not isinstance(answer, File):
            answer = File(json.dumps(answer).encode(), "application/json")
        return self._send(HTTPStatus.OK, answer)

    def _body(self) -> dict[str, Json]:
        try:
            if not 0 <= (length := int(self.headers.get("Content-Length", 0))) <= MAX_TEXT_BYTES:
                raise SetupError(f"That is over the limit of {MAX_TEXT_BYTES >> 20} MB. Put the data in a file.")
            body = json.loads(self.rfile.read(length) or "{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise SetupError('The body must be a JSON object, such as {"text": "..."}.')
        return body

    def _refuse(self, status: HTTPStatus, error: Exception | str) -> None:
        self._send(status, File(str(error).encode(errors="backslashreplace"), "text/plain; charset=utf-8"))

    def _send(self, status: HTTPStatus, file: File, **more: str) -> None:
        self.send_response(status)
        if file.name:
            more["Content-Disposition"] = f'attachment; filename="{file.name}"'
        for name, value in {**HEADERS, **more, "Content-Type": file.type}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(file.data)))
        self.end_headers()
        self.wfile.write(file.data)

    def log_message(self, format: str, *args: Json) -> None:
        """Every request's address holds the token, so none is logged."""
