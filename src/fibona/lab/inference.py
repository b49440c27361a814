"""The mathematics of scores. Every function takes one number for each task: repeats of a task are not independent."""

from collections import defaultdict
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean

Z = NormalDist().inv_cdf(0.975)


def interval(rates: Sequence[float]) -> tuple[float, float]:
    """Wilson's 95% interval for the mean. A rate between 0 and 1 varies no more than a pass or a fail does."""
    n, mean = len(rates), fmean(rates)
    middle = (mean + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * sqrt(mean * (1 - mean) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return max(middle - half, 0), min(middle + half, 1)


def paired_interval(gains: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean difference in rates.

    As in Bonett and Price's, one win and one loss are added, or tasks that all agree would give a width of nothing.
    """
    padded = [*gains, 1, -1]
    mean = fmean(padded)
    half = Z * sqrt(fmean((gain - mean) ** 2 for gain in padded) / len(padded))
    return max(min(mean - half, fmean(gains)), -1), min(max(mean + half, fmean(gains)), 1)


def chance_of(gains: Sequence[int]) -> float:
    """How often the sum would be this high or higher if each gain were as likely a loss: an exact one-sided p-value.

    It assumes only that the two sides of a task could have been swapped. For single attempts it is McNemar's test.
    """
    sums = {0: 1.0}
    for gain in filter(None, gains):
        wider = defaultdict[int, float](float)
        for total, chance in sums.items():
            wider[total + gain] += chance / 2
            wider[total - gain] += chance / 2
        sums = wider
    observed = sum(gains)
    return min(sum(chance for total, chance in sums.items() if total >= observed), 1)


def steps(differences: Sequence[float]) -> list[int]:
    """Amounts as signed ranks from 1 to 10, for `chance_of`. So one runaway task counts as one task."""
    sizes = sorted({abs(difference) for difference in differences})
    rank = {size: 1 + 10 * place // len(sizes) for place, size in enumerate(sizes)}
    return [rank[abs(each)] * ((each > 0) - (each < 0)) for each in differences]


def fewest_wins(alpha: float) -> int:
    """How many tasks must be won, with none lost, for a p-value of `alpha`."""
    return next(wins for wins in range(1, 64) if 0.5**wins <= alpha)


def detectable(tasks: int, repeats: int, alpha: float) -> float:
    """The gain that is found four times in five, even if every attempt is as noisy as a tossed coin."""
    normal, attempts = NormalDist(), tasks * repeats
    noisy = (normal.inv_cdf(1 - alpha) + normal.inv_cdf(0.8)) * sqrt(
        0.5 / attempts
    ) + 2 / attempts  # The test is discrete.
    return min(max(noisy, fewest_wins(alpha) / tasks), 1)
