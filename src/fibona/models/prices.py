"""Prices and windows, without importing genai-prices, which would hold the GIL for 0.4 s and keep 30 MB.

A short-lived process works out one small card per model. It is kept in memory, and on disk until the library changes.
"""

import json
import os
import subprocess
import sys
import threading
from binascii import crc32
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fibona.core.records import Json
from fibona.models.faults import MALFORMED
from fibona.models.reader import Tokens

_SCRIPT = Path(__file__).with_name("rate_card.py")
_DAY = 86_400
_PATIENCE = 30


class Card(NamedTuple):
    window: int | None = None
    #: The last that is in force applies. Each has `rates`, and may have `since` or `daily`.
    periods: tuple[dict[str, Json], ...] = ()

    def cost(self, tokens: Tokens, when: float) -> float | None:
        if not self.periods:
            return None
        period = next((period for period in reversed(self.periods) if _in_force(period, when)), self.periods[0])
        rates: dict[str, float] = {
            name: [price for start, price in tiers if tokens.input > start][-1]
            for name, tiers in period["rates"].items()
        }
        plain = rates.get("input_mtok", 0)
        per_million = (
            (tokens.input - tokens.cached - tokens.written) * plain
            + tokens.cached * rates.get("cache_read_mtok", plain)
            + tokens.written * rates.get("cache_write_mtok", plain)
            + tokens.output * rates.get("output_mtok", 0)
        )
        return per_million / 1e6 + any(tokens) * rates.get("requests_kcount", 0) / 1e3


def _in_force(period: dict[str, Json], when: float) -> bool:
    if "daily" in period:
        start, end = period["daily"]
        return bool((when - start) % _DAY < (end - start) % _DAY)
    return bool(when >= period.get("since", 0))


def parse_card(text: bytes) -> Card | None:
    try:
        fields = json.loads(text)
        card = Card(int(fields["window"] or 0) or None, tuple(fields["periods"]))
        card.cost(Tokens(), 0)
    except MALFORMED:
        return None
    return card


class _Lookup:
    """One card, which all the endpoints of a process share: 50 agents that start at once need one process."""

    def __init__(self, query: tuple[str, ...], cache: Path | None) -> None:
        self.users = 0
        self.card: Card | None = None
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._file: Path | None = None
        library = find_spec("genai_prices")
        if library is None or library.origin is None:
            return
        with suppress(OSError):
            if cache:
                stamp = ascii((query, os.stat(library.origin).st_mtime_ns, _SCRIPT.stat().st_mtime_ns)).encode()
                self._file = cache / f"rates-{crc32(stamp):08x}{crc32(stamp[::-1]):08x}.json"
                self.card = parse_card(self._file.read_bytes())
        if self.card is None:
            with suppress(OSError, ValueError):
                self._process = subprocess.Popen(
                    [sys.executable, "-I", _SCRIPT, Path(library.origin).parents[1], *query],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    # No keys, and no Ctrl-C from the terminal; only what the interpreter may need to start.
                    env={name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")},
                    cwd="/",
                    start_new_session=True,
                )

    def result(self, wait: bool) -> Card:
        process = self._process
        if process and (wait or process.poll() is not None):
            with self._lock:
                if self._process:
                    self._collect(process)
        return self.card or Card()

    def abandon(self) -> None:
        if process := self._process:
            process.kill()
            self.result(wait=True)

    def _collect(self, process: "subprocess.Popen[bytes]") -> None:
        try:
            text, _ = process.communicate(timeout=_PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            text, _ = process.communicate()
        self.card = parse_card(text)
        self._process = None
        # A file that is half written does not parse, and is worked out again.
        if self.card and self._file:
            with suppress(OSError):
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file.write_bytes(text)


_lookups: dict[tuple[str, ...], _Lookup] = {}
_lock = threading.Lock()


class Prices:
    """The cards of one endpoint's models. `provider` is empty for an unknown server: then the URL or the name tells."""

    def __init__(self, provider: str, url: str, cache: Path | None) -> None:
        # Only public hosts are in the library, and a local port that changes would defeat the cache.
        self._where = provider, url if not provider and url.startswith("https:") else ""
        self._cache = cache
        self._mine: dict[str, _Lookup] = {}
        self._closed = False

    def start(self, model: str) -> None:
        """Returns at once."""
        with _lock:
            if model not in self._mine and not self._closed:
                query = (*self._where, model)
                if query not in _lookups:
                    _lookups[query] = _Lookup(query, self._cache)
                self._mine[model] = _lookups[query]
                self._mine[model].users += 1

    def card(self, model: str, wait: bool = True) -> Card:
        self.start(model)
        return self._mine[model].result(wait) if model in self._mine else Card()

    def close(self) -> None:
        with _lock:
            for model, lookup in () if self._closed else self._mine.items():
                lookup.users -= 1
                if not lookup.users:
                    lookup.abandon()
                    if lookup.card is None:
                        del _lookups[*self._where, model]
            self._closed = True
