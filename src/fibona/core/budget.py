"""What a run may spend, and what it has."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fibona.core import events
from fibona.core.cancel import Cancel
from fibona.core.records import Usage, add_usage, usage
from fibona.errors import LimitReached

UNPRICED_TOKENS = 5_000_000


class Limits(NamedTuple):
    """0 lifts a limit. `tokens` is by default lifted where the price is known, and `UNPRICED_TOKENS` where not."""

    cost: float = 5
    tokens: int | None = None
    cells: int = 500
    repairs: int = 8
    time: float = 0


def stopped_at(limit: str, flag: str) -> str:
    return f"Stopped at the limit of {limit}. Resume with a higher `--max-{flag}`."


class Budget:
    """Money and tokens also count against `parent`, which a sub-agent or a task of a batch shares with others."""

    def __init__(self, limits: Limits, parent: Budget | None = None) -> None:
        self.limits = limits
        self.usage = usage()
        self.requests = 0
        self.deadline: float | None = None
        self._known_cost = 0.0
        self._unpriced = False
        self._longest_reply = 1000
        self._flying: list[tuple[int, Callable[[], float | None]]] = []
        self._line: list[Budget] = [self, *parent._line] if parent else [self]
        self._changed: threading.Condition = parent._changed if parent else threading.Condition()

    @property
    def cost(self) -> float | None:
        return None if self._unpriced else round(self._known_cost, 10)

    def count(self, event: events.Event) -> None:
        if isinstance(event, events.Reply | events.Lost):
            # An attempt that is cancelled does not wait for prices to load, so it says nothing about them.
            cancelled = isinstance(event, events.Lost) and event.error == "cancelled" and event.cost is None
            self.charge(event.usage, 0 if cancelled else event.cost)

    def charge(self, used: Usage, cost: float | None, requests: int = 1) -> None:
        with self._changed:
            self._longest_reply = max(self._longest_reply, used["output_tokens"] // max(requests, 1))
            for budget in self._line:
                budget.usage = add_usage(budget.usage, used)
                budget.requests += requests
                budget._known_cost += cost or 0
                budget._unpriced |= cost is None and any(used.values())

    def start_clock(self) -> None:
        self.deadline = time.monotonic() + self.limits.time if self.limits.time else None

    def check_cell(self, cells: int, repairs_in_a_row: int | None) -> None:
        """Before a cell; `repairs_in_a_row` is None unless it is the repair cell."""
        if 0 < self.limits.cells <= cells:
            raise LimitReached(stopped_at(f"{self.limits.cells} cells", "cells"))
        if repairs_in_a_row is not None and 0 < self.limits.repairs <= repairs_in_a_row:
            raise LimitReached(stopped_at(f"{self.limits.repairs} repairs in a row", "repairs"))

    def check_request(self) -> None:
        for budget in self._line:
            if reason := budget._reached(0, 0, budget._unpriced):
                raise LimitReached(reason)

    @contextmanager
    def reserve(
        self, tokens: int, most: int | None, price: Callable[[Usage], float | None], cancel: Cancel
    ) -> Iterator[None]:
        """Admit one request. If those in flight could use up the budget, first wait to learn what they cost."""
        guess = usage(tokens, 0, most or self._longest_reply)
        # Priced only when a second request needs to know, so that the first never waits for prices to load.
        flight = (tokens + guess["output_tokens"], lambda: price(guess))
        with self._changed:
            self.check_request()
            while any(budget._crowded() for budget in self._line):
                self._changed.wait(0.1)
                cancel.check()
                self.check_request()
            for budget in self._line:
                budget._flying.append(flight)
        try:
            yield
        finally:
            with self._changed:
                for budget in self._line:
                    budget._flying.remove(flight)
                self._changed.notify_all()

    def left(self, cells: int) -> dict[str, float | None]:
        """What remains of each limit; None where there is none."""
        tokens = [(b._token_limit(b._unpriced), b._tokens()) for b in self._line]
        costs = [(b.limits.cost, b._known_cost) for b in self._line if not b._unpriced]
        pairs: dict[str, Sequence[tuple[float, float]]] = {
            "cost": costs,
            "tokens": tokens,
            "cells": [(self.limits.cells, cells)],
        }
        rests = {name: [max(round(top - used, 4), 0) for top, used in each if top] for name, each in pairs.items()}
        rests["seconds"] = [max(round(b.deadline - time.monotonic()), 0) for b in self._line if b.deadline]
        return {name: min(rest, default=None) for name, rest in rests.items()}

    def _crowded(self) -> bool:
        costs = [price() for _, price in self._flying]
        tokens = sum(tokens for tokens, _ in self._flying)
        return bool(costs and self._reached(sum(filter(None, costs)), tokens, self._unpriced or None in costs))

    def _reached(self, more_cost: float, more_tokens: int, unpriced: bool) -> str | None:
        if 0 < self.limits.cost <= self._known_cost + more_cost:
            return stopped_at(f"${self.limits.cost:g}", "cost")
        if 0 < (limit := self._token_limit(unpriced)) <= self._tokens() + more_tokens:
            return stopped_at(f"{limit:,} tokens", "tokens")
        return None

    def _tokens(self) -> int:
        return self.usage["input_tokens"] + self.usage["output_tokens"]

    def _token_limit(self, unpriced: bool) -> int:
        return UNPRICED_TOKENS * unpriced if self.limits.tokens is None else self.limits.tokens
