"""Exact two-sided tests, each twice its smaller tail. They avoid scipy.stats, which takes a second to import."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from octojax.evaluate.rates import Rate

BOSCHLOO_TRIALS = 1000
"""The most trials, of both policies together, for which Boschloo's test is quick."""


def _log_choose(n: int, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def binomial(trials: int, rate: float | np.ndarray) -> np.ndarray:
    """The chances [..., trials + 1] of each number of successes, at rates [...]."""
    k, rates = np.arange(trials + 1), np.asarray(rate)[..., None]
    return np.exp(_log_choose(trials, k) + xlogy(k, rates) + xlog1py(trials - k, -rates))


def conditional(only_a: int, only_b: int, groups: Sequence[tuple[Rate, Rate]]) -> float:
    """The p-value of A's successes, given how many both had in each pair and in each group of unpaired trials.

    This is McNemar's test for pairs alone, Fisher's for one group, and the exact Cochran-Mantel-Haenszel for several.
    """
    chances, observed = binomial(only_a + only_b, 0.5), only_a
    for a, b in groups:
        total = a.successes + b.successes
        k = np.arange(max(0, total - b.trials), min(a.trials, total) + 1)
        ways = _log_choose(a.trials, k) + _log_choose(b.trials, total - k)
        group = np.exp(ways - ways.max())
        # Chances too small to matter would make the convolutions long, and slow once they are subnormal.
        kept, held = np.flatnonzero(chances > 1e-100), np.flatnonzero(group > 1e-100)
        chances = np.convolve(chances[kept], group[held] / group.sum())
        observed += a.successes - int(k[held[0]] + kept[0])
    return min(1.0, 2 * float(min(chances[: max(observed + 1, 0)].sum(), chances[max(observed, 0) :].sum())))


class Tables:
    """Every outcome [A's successes, both's successes] of so many unpaired trials."""

    def __init__(self, trials_a: int, trials_b: int) -> None:
        self.trials = trials_a + trials_b
        a, b, both = (_log_choose(n, np.arange(n + 1)) for n in (trials_a, trials_b, self.trials))
        of_b = np.arange(self.trials + 1) - np.arange(trials_a + 1)[:, None]
        self.possible = (of_b >= 0) & (of_b <= trials_b)
        self.chances = np.exp(np.where(self.possible, a[:, None] + b[of_b.clip(0, trials_b)] - both, -np.inf))
        self.tails = self.chances[::-1].cumsum(0)[::-1]
        """Fisher's one-sided p-values for A being better."""
        self._angles = np.linspace(0, np.pi / 2, 101)
        self._totals = binomial(self.trials, np.sin(self._angles) ** 2)

    def p(self, tail: float) -> float:
        """Boschloo's p-value: the chance of a tail this small, at the common rate that makes it likeliest."""
        given_total = (self.chances * (self.tails <= tail * (1 + 1e-9))).sum(0)
        coarse = self._totals @ given_total
        near = self._angles[coarse.argmax()] + np.linspace(-1, 1, 21) * self._angles[1]
        return min(1.0, 2 * float((binomial(self.trials, np.sin(near) ** 2) @ given_total).max()))


tables = lru_cache(4)(Tables)


def boschloo(a: Rate, b: Rate) -> float:
    """As safe as Fisher's test, and less often inconclusive."""
    worse, better = sorted((a, b), key=lambda rate: rate.value)
    outcomes = tables(better.trials, worse.trials)
    return outcomes.p(outcomes.tails[better.successes, a.successes + b.successes]) if a.value != b.value else 1.0


def holm(ps: Sequence[float]) -> list[float]:
    """P-values that are corrected for there being so many."""
    order = np.argsort(ps)
    corrected = np.maximum.accumulate(np.take(ps, order) * np.arange(len(ps), 0, -1))
    return corrected.clip(max=1)[order.argsort()].tolist()
