"""One server as the self sees it: a prompt goes in, and after as many attempts as it takes a completion comes out."""

from __future__ import annotations

import json
import math
import os
import re
import threading
import time
from collections.abc import Mapping
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fibona.core.cancel import Cancel
from fibona.core.ports import Watcher
from fibona.core.records import Completion, Prompt, Usage, usage
from fibona.errors import Overflow, SetupError, Stopped
from fibona.models import ollama
from fibona.models.address import authority, basic_auth, proxy_for
from fibona.models.catalog import PATHS
from fibona.models.faults import Fault, classify
from fibona.models.prices import Card, Prices
from fibona.models.reader import Reader, Tokens
from fibona.models.route import Route, choose
from fibona.models.wire import Wire

if TYPE_CHECKING:
    from fibona.models.transport import Transport

DEFAULT_WINDOW = 128_000
_RESERVED_PARAMS = {"model", "input", "messages", "system", "instructions", "tools", "stream"}
_RESERVED_HEADERS = {"content-length", "transfer-encoding", "accept-encoding"}


class Patience(NamedTuple):
    """Each field is also `FIBONA_<NAME>`."""

    retries: float = 6
    #: The first wait in seconds. It doubles up to 16 times this.
    backoff: float = 0.5
    #: A reasoning model, or a local one that reads a long prompt, can be silent for minutes.
    stall_timeout: float = 600

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Patience:
        values = []
        for field, default in cls._field_defaults.items():
            name = f"FIBONA_{field.upper()}"
            text = environ.get(name) or str(default)
            if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?|\.[0-9]+", text):
                raise SetupError(f"{name} is {text!r}. Set it to a plain number, such as {default}.")
            values.append(float(text))
        return cls(values[0], values[1], values[2] or 1e6)

    def wait(self, attempt: int, fault: Fault) -> float | None:
        """How long until the next attempt, if there is to be one."""
        if fault.kind != "passing" or attempt > self.retries:
            return None
        jitter = 1 - os.urandom(1)[0] / 1024
        return self.backoff * (1 << min(attempt - 1, 4)) * jitter if fault.wait is None else fault.wait


def connect(
    *,
    model: str | None = None,
    base_url: str | None = None,
    api: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
    context_window: int | None = None,
    environ: Mapping[str, str],
    cache: Path | None = None,
) -> Endpoint:
    """Raises `SetupError`. Uses the network only to ask a local Ollama for a model when none is named."""
    headers, params = dict(headers or {}), dict(params or {})
    if reserved := sorted(params.keys() & _RESERVED_PARAMS):
        raise SetupError(f"--param cannot set {reserved[0]!r}: Fibona writes that field itself. Drop it.")
    try:
        json.dumps(params, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise SetupError(f"--param values must be JSON: {error}.") from None
    for name, value in headers.items():
        valid = re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()
        if not valid or name.lower() in _RESERVED_HEADERS:
            raise SetupError(f"The header {name!r} cannot be sent. Drop it, or keep it to one line of ASCII.")
    route = choose(model, base_url, api, api_key, environ)
    proxy_for(route.url, environ)  # A bad one is a mistake in the set-up: say so before the run starts.
    return Endpoint(route, headers, params, context_window, dict(environ), cache)


class Endpoint:
    """Implements `core.ports.Model`."""

    def __init__(
        self,
        route: Route,
        headers: Mapping[str, str],
        params: Mapping[str, Any],
        context_window: int | None,
        environ: Mapping[str, str],
        cache: Path | None,
    ) -> None:
        self.name = route.model
        self.api = route.api
        #: Without any user name and password.
        self.base_url = route.base_url
        #: As `model`, with `base_url` and `api`, this makes `connect` choose the same again.
        self.spec = route.spec
        self.key_source = route.key_source
        self.secrets = route.secrets(headers)
        self.patience = Patience.read(environ)
        self._route = route
        self._params = params
        self._window = context_window
        self._environ = environ
        self._who = route.provider.title if route.provider.name else authority(route.url)
        self._lock = threading.Lock()
        self._closed = Cancel()
        self._wires: dict[str, Wire] = {}
        self._transport: Transport | None = None

        ours = {"Content-Type": "application/json", "User-Agent": "fibona"}
        if login := basic_auth(route.url):
            ours["Authorization"] = login
        ours |= self._wire(route.model).headers(route.key)
        overridden = {name.lower() for name in headers}
        self._headers = {name: value for name, value in ours.items() if name.lower() not in overridden} | dict(headers)

        provider = route.provider
        priced = not provider.self_hosted and provider.name != "ollama-cloud"
        listed_as = "google" if provider.name == "gemini" else provider.name
        self._prices = Prices(listed_as, self.base_url.partition("?")[0], cache) if priced else None
        self._ollama = None
        if provider.name == "ollama":
            self._ollama = ollama.Server(route.url, environ, self._headers, self.patience.stall_timeout)

    def warm(self) -> None:
        """Do the slow imports now, and start to look up prices. Optional; sends nothing."""
        if self._prices:
            self._prices.start(self.name)
        self._connections().warm()

    def complete(self, prompt: Prompt, watcher: Watcher, cancel: Cancel) -> Completion:
        wire = self._wire(self._route.wire_name(prompt.model))
        body = wire.body(prompt)
        self._check_fit(wire.model, prompt, cancel)
        if self._prices:
            self._prices.start(wire.model)
        for attempt in count(1):
            self._check(cancel)
            reader = wire.reader(watcher.delta)
            try:
                self._attempt(body, reader, cancel)
            except Stopped:
                watcher.lost("cancelled", *self._bill(wire.model, prompt, reader, bool(reader.size), wait=False), None)
                raise
            except Fault as fault:
                fault.message = self._redact(fault.message)
                stopped = cancel.is_set() or self._closed.is_set()
                spent, cost = self._bill(wire.model, prompt, reader, fault.billed, wait=not stopped)
                if fault.kind == "flaw":
                    return Completion([], spent, cost, f"The provider rejected the tool call: {fault.message}")
                wait = None if stopped else self.patience.wait(attempt, fault)
                watcher.lost("cancelled" if stopped else fault.message, spent, cost, wait)
                self._check(cancel, after=wait or 0)
                if wait is None:
                    raise fault.error(self._who, attempt) from None
            else:
                break
        return Completion(reader.output, *self._bill(wire.model, prompt, reader, True, wait=True), reader.flaw)

    def cost(self, model: str, usage: Usage) -> float | None:
        tokens = Tokens(usage["input_tokens"], usage["cached_tokens"], 0, usage["output_tokens"])
        return self._card(self._route.wire_name(model)).cost(tokens, time.time())

    def window(self) -> int:
        if self._window:
            return self._window
        found = self._ollama.window(self.name, self._closed) if self._ollama else self._card(self.name).window
        return found or DEFAULT_WINDOW

    def close(self) -> None:
        """Requests in flight end with `Stopped`."""
        self._closed.set()
        with self._lock:
            self._wires.clear()
            if self._transport:
                self._transport.close()
        if self._prices:
            self._prices.close()

    def _attempt(self, body: bytes, reader: Reader, cancel: Cancel) -> None:
        path = self._route.url.path + PATHS[self.api]
        with self._connections().request(path, self._headers, body, cancel) as response:
            if response.status == 200:
                return reader.read(response.chunks(), self.patience.stall_timeout)
            # The key is taken out before the text is clipped, which could leave half of it.
            said = self._redact(response.read(limit=1 << 16).decode(errors="replace")).encode()
        fault = classify(response.status, said, response.headers, self._params)
        if response.status in (401, 403):
            source = self.key_source if self._route.key else None
            fault.advice = f"Check the key in {source}, then resume." if source else "Put a key in FIBONA_API_KEY."
        raise fault

    def _bill(self, model: str, prompt: Prompt, reader: Reader, billed: bool, wait: bool) -> tuple[Usage, float | None]:
        tokens = reader.tokens
        if billed:
            estimate = math.ceil(reader.size / 4)
            # Messages reports one token of output at the start, and the rest only at the end.
            output = tokens.output if reader.ended and tokens.output else max(tokens.output, estimate)
            tokens = tokens._replace(input=tokens.input or prompt.transcript.tokens, output=output)
        cost = self._card(model, wait).cost(tokens, time.time()) if reader.cost is None else reader.cost
        return usage(tokens.input, tokens.cached, tokens.output), cost

    def _check_fit(self, model: str, prompt: Prompt, cancel: Cancel) -> None:
        """A local Ollama would drop the start of a long input and say nothing."""
        window = self._ollama.window(model, cancel) if self._ollama else None
        if window and prompt.transcript.tokens > window:
            raise Overflow(
                f"The input is too long: about {prompt.transcript.tokens} tokens, and Ollama runs {model} with "
                f"{window}. Send less, or start Ollama with a higher OLLAMA_CONTEXT_LENGTH.",
                window,
            )

    def _check(self, cancel: Cancel, after: float = 0) -> None:
        either = Cancel()
        with cancel.calling(either.set), self._closed.calling(either.set):
            either.check(after)

    def _card(self, model: str, wait: bool = True) -> Card:
        return self._prices.card(model, wait) if self._prices else Card()

    def _redact(self, text: str) -> str:
        # Placeholder keys such as "x" or "ollama" would garble the text.
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]") if len(secret) >= 8 else text
        return text

    def _wire(self, model: str) -> Wire:
        with self._lock:
            if model not in self._wires:
                wire_type = getattr(import_module(f"fibona.models.{self.api}"), self.api.capitalize())
                self._wires[model] = wire_type(self._route.provider.name, model, self._params)
            return self._wires[model]

    def _connections(self) -> Transport:
        with self._lock:
            self._closed.check()
            if self._transport is None:
                # With `ssl` and `email`, this import is slower than all the rest of the package.
                from fibona.models.transport import Transport

                self._transport = Transport(self._route.url, self._environ, self.patience.stall_timeout)
            return self._transport
