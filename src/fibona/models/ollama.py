"""What a local Ollama must be asked through its own API: which models it has, and how much input they take."""

import json
import re
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import SplitResult

from fibona.core.cancel import Cancel
from fibona.core.records import Json
from fibona.models.address import parse_url
from fibona.models.faults import MALFORMED, Fault

PORT = 11434
_SMALLEST_DEFAULT_WINDOW = 4096


def address(environ: Mapping[str, str]) -> SplitResult:
    """Reads OLLAMA_HOST as Ollama does: the scheme, the host and the port may each be missing."""
    host = environ.get("OLLAMA_HOST", "").strip().rstrip("/")
    if "://" not in host:
        host, slash, path = host.partition("/")
        host = host if re.search(r":\d+$", host) else f"{host}:{PORT}"
        host = f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}{slash}{path}"
    url = parse_url(host.replace("//0.0.0.0", "//127.0.0.1"), "OLLAMA_HOST")
    return url._replace(path=url.path.removesuffix("/v1") + "/v1")


def first_model(url: SplitResult, environ: Mapping[str, str]) -> str | None:
    """The newest model that can call tools, else the newest; None if no Ollama with a model answers."""
    server = Server(url, environ, {}, timeout=2)
    try:
        names = [str(model["name"]) for model in server.ask("tags")["models"]]
        able = (name for name in names if "tools" in server.ask("show", name).get("capabilities", ()))
        return next(able, names[0])
    except (Fault, *MALFORMED):
        return None


class Server:
    def __init__(
        self, url: SplitResult, environ: Mapping[str, str], headers: Mapping[str, str], timeout: float
    ) -> None:
        self._url = url
        self._environ = environ
        self._headers = headers
        self._timeout = timeout
        self._windows: dict[str, int] = {}

    def window(self, model: str, cancel: Cancel) -> int | None:
        """The context that the model is loaded with, often far less than it was trained for. None if unknown."""
        if model not in self._windows and not model.endswith(("-cloud", ":cloud")):
            try:
                self._windows[model] = self._loaded_window(model, cancel) or self._load(model, cancel)
            except (Fault, *MALFORMED):
                return None  # The request itself will say what is wrong.
        return self._windows.get(model)

    def _loaded_window(self, model: str, cancel: Cancel) -> int:
        names = (model.lower(), f"{model.lower()}:latest")
        loaded = (each for each in self.ask("ps", None, cancel)["models"] or () if each["name"].lower() in names)
        return next((int(each.get("context_length") or 0) for each in loaded), 0)

    def _load(self, model: str, cancel: Cancel) -> int:
        # With no prompt this only loads the model, which the first request would have to wait for anyway.
        self.ask("generate", model, cancel)
        if window := self._loaded_window(model, cancel):
            return window
        setting = re.search(r"num_ctx\s+(\d+)", self.ask("show", model, cancel).get("parameters", ""))
        return int(setting[1]) if setting else _SMALLEST_DEFAULT_WINDOW

    def ask(self, what: str, model: str | None = None, cancel: Cancel | None = None) -> Json:
        from fibona.models.transport import Transport

        path = f"{self._url.path.removesuffix('/v1')}/api/{what}"
        body = json.dumps({"model": model, "stream": False}).encode() if model else None
        with (
            closing(Transport(self._url, self._environ, self._timeout)) as transport,
            transport.request(path, self._headers, body, cancel or Cancel()) as response,
        ):
            if response.status != 200:
                raise Fault("fatal", f"HTTP {response.status}")
            return json.loads(response.read(limit=4 << 20))
