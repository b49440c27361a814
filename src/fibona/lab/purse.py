"""One budget over many runs, whose total can be saved or sent to another process."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from fibona.agent.settings import DEFAULTS, limits
from fibona.core.budget import Budget
from fibona.core.records import usage
from fibona.errors import LimitReached

#: Tokens of input, cached and of output; known dollars; requests; 1 if any were of unknown price. Totals add up.
Total = tuple[float, ...]
NOTHING: Total = (0, 0, 0, 0, 0, 0)


def added(totals: Iterable[Total]) -> Total:
    return tuple(map(sum, zip(NOTHING, *totals, strict=True)))


def less(total: Total, part: Total) -> Total:
    return tuple(whole - some for whole, some in zip(total, part, strict=True))


class Purse(Budget):
    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Purse:
        """With the settings' limits on money, tokens and time. The clock starts now."""
        purse = cls(limits({**DEFAULTS, **settings})._replace(cells=0, repairs=0))
        purse.start_clock()
        return purse

    def spent(self) -> str | None:
        """Which limit is reached, if any."""
        try:
            self.check_request()
        except LimitReached as reached:
            return str(reached)
        return None

    def total(self) -> Total:
        with self._changed:
            used = self.usage
            tokens = used["input_tokens"], used["cached_tokens"], used["output_tokens"]
            return *tokens, self._known_cost, self.requests, self._unpriced

    def add(self, total: Total) -> None:
        """Count what was spent elsewhere."""
        with self._changed:
            self.charge(usage(*map(int, total[:3])), total[3], int(total[4]))
            self._unpriced |= total[5] > 0
