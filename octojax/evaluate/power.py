"""How many trials it takes to tell two policies apart."""

import math
from bisect import bisect_left
from functools import lru_cache

import numpy as np
from scipy.special import bdtr, ndtri

from octojax.errors import OctojaxError
from octojax.evaluate import exact
from octojax.evaluate.rates import ALPHA

POWER = 0.8
_FEW = 100  # trials, below which the normal approximation is too rough, and the exact power is quick


def trials_needed(a: float, b: float, *, discordance: float | None = None, tasks: int = 1) -> int:
    """The trials of each policy that tell the success rate `a` from `b` four times in five.

    For paired trials, give their `discordance`: the share of pairs in which just one policy succeeds.
    The level is 5% divided by `tasks`, which is the strictest step of Holm's correction.
    """
    gap = abs(a - b)
    if not (0 <= a <= 1 and 0 <= b <= 1 and gap and tasks >= 1):
        raise OctojaxError(f"Give two different rates from 0 to 1 and at least one task, not {a}, {b} and {tasks}.")
    if discordance is not None and not gap - 1e-9 <= discordance <= 1 + 1e-9:
        raise OctojaxError(f"Rates of {a} and {b} need a discordance from {gap:.3g} to 1, not {discordance}.")
    alpha = ALPHA / tasks
    equal = (a + b) * (1 - (a + b) / 2) if discordance is None else discordance
    apart = a * (1 - a) + b * (1 - b) if discordance is None else max(discordance - gap**2, 0)
    margin = -ndtri(alpha / 2) * math.sqrt(equal) + ndtri(POWER) * math.sqrt(apart)
    trials = math.ceil((margin / gap) ** 2)
    if discordance is not None or 2 * trials > exact.BOSCHLOO_TRIALS:
        # A conditional test gives up one success to discreteness: trials * gap - 1 = margin * sqrt(trials).
        trials = math.ceil(((margin + math.sqrt(margin**2 + 4 * gap)) / (2 * gap)) ** 2)

    def enough(trials: int) -> bool:
        if discordance is None:
            wins = _wins(trials, alpha)
            return exact.binomial(trials, max(a, b)) @ wins @ exact.binomial(trials, min(a, b)) >= POWER
        most, upset = _most_upsets(alpha)[: trials + 1], max(1 - gap / discordance, 0) / 2
        settled = np.where(most >= 0, bdtr(most.clip(0), np.arange(trials + 1), upset), 0)
        return exact.binomial(trials, min(discordance, 1)) @ settled >= POWER

    while trials < _FEW and not enough(trials):
        trials += 1
    while 1 < trials < _FEW and enough(trials - 1):
        trials -= 1
    return trials


@lru_cache(16)
def _most_upsets(alpha: float) -> np.ndarray:
    """For each number of discordant pairs, the most that the worse policy may win and still lose McNemar's test."""
    pairs = np.arange(_FEW)
    return (2 * bdtr(np.minimum(pairs[:, None], pairs), pairs, 0.5) <= alpha).sum(0) - 1


@lru_cache(256)
def _wins(trials: int, alpha: float) -> np.ndarray:
    """Whether Boschloo's test finds A better, for each outcome [A's successes, B's successes]."""
    outcomes = exact.tables(trials, trials)
    tails = outcomes.tails[outcomes.possible].reshape(trials + 1, trials + 1)
    ordered = np.unique(tails)
    return tails < ordered[bisect_left(ordered, True, key=lambda tail: outcomes.p(tail) > alpha)]


def detectable(rate: float, trials: int, *, discordance: float | None = None, tasks: int = 1) -> float | None:
    """The least difference about `rate` for which so many trials are enough, or None if they are for none."""

    def enough(thousandths: int) -> bool:
        gap = thousandths / 1000
        low = min(max(rate - gap / 2, 0), 1 - gap)
        paired = None if discordance is None else max(discordance, gap)
        return trials_needed(low, min(low + gap, 1), discordance=paired, tasks=tasks) <= trials

    least = bisect_left(range(1001), True, lo=1, key=enough)
    return least / 1000 if least <= 1000 else None
