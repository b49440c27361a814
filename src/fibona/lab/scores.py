"""Pass rates, paired comparisons, and the rule by which a candidate is kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from fibona.core.records import Json
from fibona.lab import inference
from fibona.lab.attempt import Attempt
from fibona.lab.configuration import Configuration
from fibona.lab.results import Outcome
from fibona.lab.tasks import Task
from fibona.ui.words import counted, money

#: A change that does nothing has two ways to be kept by luck, and these are their chances. Together, 5%.
BETTER, CHEAPER = 0.04, 0.01
#: "Clearly less" is at most this share of the cost.
CLEARLY_LESS = 0.9


def attempts_for(tasks: Sequence[Task], sides: dict[str, Configuration], repeats: int) -> list[Attempt]:
    """A task's sides run together and take turns to go first, so no warm cache or slow hour favours one."""
    return [
        Attempt(task, configuration, label, repeat)
        for repeat in range(repeats)
        for number, task in enumerate(tasks)
        for label, configuration in list(sides.items())[:: 1 if (number + repeat) % 2 else -1]
    ]


def by_task(outcomes: Sequence[Outcome], label: str) -> dict[str, dict[int, Outcome]]:
    grouped: dict[str, dict[int, Outcome]] = {}
    for outcome in outcomes:
        if outcome.configuration == label:
            grouped.setdefault(str(outcome.id), {})[outcome.repeat] = outcome
    return grouped


@dataclass
class Score:
    """Each task counts once, however often it ran. From `cost` on, the figures are those of a mean attempt."""

    tasks: int
    attempts: int
    pass_rate: float
    interval: tuple[float, float]
    cost: float | None
    tokens: float
    cells: float
    repairs: float

    @classmethod
    def of(cls, tasks: Sequence[Sequence[Outcome]]) -> Score:
        def mean(figure: Callable[[Outcome], float | None]) -> float:
            return fmean(fmean(figure(outcome) or 0 for outcome in task) for task in tasks)

        rates = [fmean(bool(outcome.passed) for outcome in task) for task in tasks]
        priced = all(outcome.cost is not None for task in tasks for outcome in task)
        cost = mean(lambda outcome: outcome.cost) if priced else None
        counts = mean(lambda each: each.tokens), mean(lambda each: each.cells), mean(lambda each: each.repairs)
        return cls(len(tasks), sum(map(len, tasks)), fmean(rates), inference.interval(rates), cost, *counts)

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"{self.pass_rate:.1%} passed (95% interval {low:.1%} to {high:.1%}) over {counted(self.tasks, 'task')}, "
            f"{counted(self.attempts, 'attempt')}\nan attempt: {money(self.cost)}, {self.tokens:,.0f} tokens, "
            f"{self.cells:.1f} cells, {self.repairs:.1f} repairs"
        )


def score(outcomes: Sequence[Outcome], label: str) -> Score | None:
    tasks = [list(task.values()) for task in by_task(outcomes, label).values()]
    return Score.of(tasks) if tasks else None


@dataclass
class Comparison:
    """`b` against `a`, over the attempts that both finished. Each `p_` is a one-sided p-value."""

    a: Score
    b: Score
    gain: float
    interval: tuple[float, float]
    #: Tasks that `b` passed more often, and less often.
    wins: int
    losses: int
    p_better: float
    p_worse: float
    #: What `b` spends for each dollar of `a`; for each token where a price is unknown.
    cost_ratio: float | None
    p_cheaper: float

    def to_json(self) -> dict[str, Json]:
        return {**asdict(self), "p": self.p}

    @property
    def p(self) -> float:
        return min(2 * min(self.p_better, self.p_worse), 1)

    def __str__(self) -> str:
        low, high = (f"{100 * end:+.1f}" for end in self.interval)
        finding = "no difference beyond noise" if self.p > 0.05 else "better" if self.gain > 0 else "worse"
        spends = "" if self.cost_ratio is None else f"; it spends {self.cost_ratio:.2f} times as much"
        return (
            f"{100 * self.gain:+.1f} points (95% interval {low} to {high}), won {counted(self.wins, 'task')} and lost "
            f"{self.losses}: {finding} (p = {self.p:.2g}){spends}"
        )

    def verdict(self) -> tuple[bool, str]:
        """Whether to keep `b`, and why."""
        tally = f"won {counted(self.wins, 'task')} and lost {self.losses}"
        if self.p_better <= BETTER:
            return True, f"It passes more than its parent: {tally} (p = {self.p_better:.2g})."
        # Giving up at once is cheap, and passes as many as a parent that passes none.
        as_many = self.gain >= 0 and self.b.pass_rate > 0
        if as_many and self.cost_ratio is not None and self.cost_ratio <= CLEARLY_LESS and self.p_cheaper <= CHEAPER:
            return True, f"It passes as many for {1 - self.cost_ratio:.0%} less (p = {self.p_cheaper:.2g})."
        if self.gain < 0:
            return False, f"It passes fewer than its parent: {tally}."
        return False, f"It is neither better nor cheaper by more than noise: {tally} (p = {self.p_better:.2g})."


def compare(outcomes: Sequence[Outcome], a: str, b: str) -> Comparison | None:
    first, second = by_task(outcomes, a), by_task(outcomes, b)
    shared = {task: repeats for task in first if (repeats := sorted(first[task].keys() & second.get(task, {})))}
    if not shared:
        return None
    old, new = ([[side[task][n] for n in repeats] for task, repeats in shared.items()] for side in (first, second))
    before, after = Score.of(old), Score.of(new)
    priced = None not in (before.cost, after.cost) and bool(before.cost)

    def sums(figure: Callable[[Outcome], float]) -> list[tuple[float, float]]:
        return [(sum(map(figure, one)), sum(map(figure, other))) for one, other in zip(old, new, strict=True)]

    gains = [int(now - then) for then, now in sums(lambda outcome: bool(outcome.passed))]
    rates = [gain / len(task) for gain, task in zip(gains, old, strict=True)]
    spent = sums(lambda outcome: (outcome.cost or 0) if priced else outcome.tokens)
    then, now = map(sum, zip(*spent, strict=True))
    return Comparison(
        before,
        after,
        round(fmean(rates), 12),
        inference.paired_interval(rates),
        sum(gain > 0 for gain in gains),
        sum(gain < 0 for gain in gains),
        inference.chance_of(gains),
        inference.chance_of([-gain for gain in gains]),
        now / then if then else None,
        inference.chance_of(inference.steps([one - other for one, other in spent])),
    )
