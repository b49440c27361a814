"""The stated rates, checked by simulation. Tasks differ in how hard they are, so their repeats are alike."""

from itertools import product
from random import Random
from statistics import fmean

import pytest

from fibona.core.records import usage
from fibona.lab import inference
from fibona.lab.results import Outcome
from fibona.lab.scores import BETTER, compare, score


def side(label, chances, random, repeats=1, cost=1):
    return [
        Outcome(
            n,
            "done",
            passed=random.random() < chance,
            cost=cost * random.lognormvariate(0, 0.3),
            repeat=repeat,
            configuration=label,
        )
        for n, chance in enumerate(chances)
        for repeat in range(repeats)
    ]


def test_the_p_value_is_that_of_counting_every_swap():
    gains = [3, -1, 2, 0, 1, 1, -2, 3]
    sums = [sum(sign * gain for sign, gain in zip(signs, gains, strict=True)) for signs in product([1, -1], repeat=8)]
    assert inference.chance_of(gains) == pytest.approx(fmean(total >= sum(gains) for total in sums))


def test_repeating_a_task_does_not_make_it_many_tasks():
    random = Random(0)
    assert score(side("a", [1, 1, 0], random, 100), "a").interval == score(side("a", [1, 1, 0], random), "a").interval
    assert compare(side("a", [0, 0], random, 100) + side("b", [1, 1], random, 100), "a", "b").p_better == 0.25


@pytest.mark.parametrize(("tasks", "repeats"), [(10, 1), (30, 3)])
def test_intervals_cover_the_truth(tasks, repeats):
    random, covered = Random(1), []
    for _ in range(400):
        chances = [random.choice([0.05, 0.75]) for _ in range(tasks)]
        found = compare(
            side("a", chances, random, repeats) + side("b", [c + 0.2 for c in chances], random, repeats), "a", "b"
        )
        covered.append(
            (found.a.interval[0] <= 0.4 <= found.a.interval[1], found.interval[0] <= 0.2 <= found.interval[1])
        )
    assert min(map(fmean, zip(*covered, strict=True))) >= 0.93


@pytest.mark.parametrize(("tasks", "repeats"), [(20, 1), (40, 1), (20, 3)])
def test_the_gain_that_is_announced_is_found_four_times_in_five(tasks, repeats):
    random, half = Random(2), inference.detectable(tasks, repeats, BETTER) / 2
    worlds = (
        side("a", [0.5 - half] * tasks, random, repeats) + side("b", [0.5 + half] * tasks, random, repeats)
        for _ in range(300)
    )
    assert fmean(compare(world, "a", "b").verdict()[0] for world in worlds) >= 0.78


@pytest.mark.parametrize(
    ("before", "after", "cost", "kept"), [(1, 1, 0.5, True), (1, 1, 1, False), (1, 0.7, 0.1, False), (0, 0, 0.1, False)]
)
def test_a_cheaper_candidate_is_kept_only_if_it_passes_as_many(before, after, cost, kept):
    random = Random(3)
    assert (
        compare(side("a", [before] * 20, random) + side("b", [after] * 20, random, cost=cost), "a", "b").verdict()[0]
        == kept
    )


def test_without_prices_tokens_are_the_cost():
    outcomes = [
        Outcome(n, "done", passed=True, cost=None, usage=usage(size), configuration=label)
        for n in range(9)
        for label, size in (("a", 900), ("b", 300))
    ]
    assert compare(outcomes, "a", "b").verdict() == (True, "It passes as many for 67% less (p = 0.002).")
