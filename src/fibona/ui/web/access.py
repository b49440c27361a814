"""Who may use the page. Whoever can is the user: they read every run, and spend money.

Cells can reach loopback, and so can any site in the browser. So the token lives only in this process and in the
address of the page. A cookie would not do, since browsers send it to every port, a cell's own server among them.
"""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from glob import iglob
from hmac import compare_digest
from pathlib import Path


class Denied(Exception):
    pass


class Access:
    def __init__(self, port: int, announce: Callable[[str], object]) -> None:
        """`announce` is given the new address whenever the token is replaced."""
        self._port, self._announce = port, announce
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self.token = secrets.token_urlsafe(24)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}/?token={self.token}"

    def check_sender(self, headers: Message) -> None:
        if (host := headers.get("Host", "").lower()) not in self._hosts:
            raise Denied(f"This page answers only as 127.0.0.1:{self._port} or localhost:{self._port}.")
        if headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise Denied("This page answers only itself, not another site.")

    def check_token(self, token: str) -> None:
        if not compare_digest(token.encode(errors="replace"), self.token.encode()):
            raise Denied("The token is missing or out of date. Open the latest address that `fibona serve` printed.")

    def replace_if_exposed(self) -> bool:
        """A click on the address may start the browser with it, and under Landlock cells can read command lines."""
        for path in iglob("/proc/[0-9]*/cmdline"):
            with suppress(OSError):
                if os.fsencode(self.token) in Path(path).read_bytes():
                    self.token = secrets.token_urlsafe(24)
                    self._announce(self.url)
                    return True
        return False
