"""What a run has spent, against the time that it was working. A sub-agent's cost joins it when that ends."""

from fibona.core import events
from fibona.core.budget import Budget, Limits
from fibona.core.records import Json, usage
from fibona.ui import words

POINTS = 120


class Spending:
    def __init__(self) -> None:
        self.budget = Budget(Limits())
        self.seconds = 0.0
        self._now: float | None = None
        self._cell_began = 0.0
        self._cell = 0
        self._asked: dict[int, float] = {}
        self._points: list[tuple[float, float | None, int, int]] = []

    def count(self, event: events.Event) -> None:
        match event:
            case events.CellStarted():
                self._cell, self._cell_began = event.n, event.time
                self._reach(event.time)
            case events.CellEnded() if event.seconds:
                self._reach(self._cell_began + event.seconds)
            case events.Request():
                self._asked[event.number] = event.time
                self._reach(event.time)
            case events.Reply() | events.Lost():
                if isinstance(event, events.Reply):
                    self._reach(self._asked.pop(event.number) + event.seconds)
                self.budget.count(event)
                self._mark()
            case events.Notice(kind="child"):
                self.budget.charge(usage(), event.data.get("cost"), requests=0)
                self._mark()
            case events.End() | events.Started():
                self._now = None  # The wait between turns is not the run's time.

    @property
    def tokens(self) -> int:
        return self.budget.usage["input_tokens"] + self.budget.usage["output_tokens"]

    def curve(self) -> dict[str, Json]:
        """In dollars, or in tokens where the model is free or its price unknown."""
        priced = bool(self.budget.cost)
        chosen = self._points[:: -(len(self._points) // POINTS + 1)][::-1]
        points = []
        for seconds, cost, tokens, cell in chosen:
            value, label = (cost, words.money(cost)) if priced else (tokens, words.counted(tokens, "token"))
            label = f"{label} after {words.duration(seconds)}, in cell {cell}"
            points.append({"seconds": seconds, "value": value, "cell": cell, "label": label})
        return {"priced": priced, "seconds": self.seconds, "points": points}

    def _mark(self) -> None:
        self._points.append((self.seconds, self.budget.cost, self.tokens, self._cell))

    def _reach(self, time: float) -> None:
        if self._now is None or time > self._now:
            self.seconds += time - (self._now or time)
            self._now = time
