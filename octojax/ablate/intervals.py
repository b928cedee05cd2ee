"""How far a difference between two arms may be from the truth, given a few seeds of each."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from octojax.evaluate.power import POWER
from octojax.evaluate.rates import ALPHA, wilson

RESOLUTION = 0.01
"""Of an error. Held-out samples are a sample too, however well the seeds agree."""


class Paired(NamedTuple):
    """Each arm against the baseline, `[..., arms - 1]`."""

    difference: np.ndarray
    margin: np.ndarray
    """Half of the interval's width."""
    deviation: np.ndarray
    """Of one run, without what its seed does to every arm alike, `[...]`."""


def paired(values: np.ndarray, trials: float | None, alpha: float = ALPHA, rows: int | None = None) -> Paired:
    """`values` is `[..., arms, seeds]`, with the baseline first, NaN for a missing run, and two pairs for each arm.

    The margin is the widest of three: Dunnett's for `rows` of the arms at `alpha`, which borrows the variation of
    all arms; the arm's own paired t, in case it is the noisy one; and what the evaluation itself can resolve.
    """
    arms, seeds = values.shape[-2:]
    there = ~np.isnan(values.reshape(-1, arms, seeds)[0])
    design = np.hstack([np.eye(count)[at] for count, at in zip(there.shape, there.nonzero(), strict=True)])
    residuals = values[..., there] - values[..., there] @ np.linalg.pinv(design).T @ design.T
    freedom = np.asarray(there.sum() - np.linalg.matrix_rank(design))
    pooled = (residuals**2).sum(-1) / freedom

    steps, pairs = values[..., 1:, :] - values[..., :1, :], (there[1:] & there[0]).sum(-1)
    own = special.stdtrit(pairs - 1, 1 - ALPHA / 2) * np.nanstd(steps, -1, ddof=1) / np.sqrt(pairs)
    difference, means = np.nanmean(steps, -1), np.nanmean(values, -1)
    if trials is None:
        noise = np.ones_like(means)
        floor = RESOLUTION * np.maximum(abs(means[..., 1:]), abs(means[..., :1]))
    else:
        low, high = np.vectorize(wilson)(means, trials)
        reach = np.maximum(means - low, high - means)
        floor = np.hypot(reach[..., 1:], reach[..., :1])
        # An arm near 0% or 100% varies little, and so tells little about how the others vary.
        middle = (low + high) / 2
        noise = middle * (1 - middle)
        telling = noise.sum(-1) ** 2 / (noise**2).sum(-1)
        freedom = np.maximum(np.rint(freedom * (telling - 1) / (arms - 1)), pairs.min() - 1)
    variance = pooled[..., None] * (noise[..., 1:] + noise[..., :1]) / noise.mean(-1, keepdims=True)
    # Arms that lack different seeds share less of the baseline. No correlation at all is the safe side.
    critical = np.vectorize(dunnett, [float])(rows or arms - 1, freedom, alpha, 0.5 if there.all() else 0.0)
    margin = np.maximum(critical[..., None] * np.sqrt(variance / pairs), np.maximum(own, floor))
    return Paired(difference, margin, np.sqrt(pooled))


@cache
def dunnett(count: int, freedom: float, alpha: float, correlation: float = 0.5) -> float:
    """What the largest in size of `count` equally correlated t statistics exceeds with the probability `alpha`."""
    alone, bonferroni = (float(special.stdtrit(freedom, 1 - alpha / 2 / n)) for n in (1, count))
    if count == 1:
        return alone
    shared, weights = special.roots_hermitenorm(48)
    shared, weights = shared * np.sqrt(correlation), weights / weights.sum()
    # Over the logarithm of the estimated deviation, since it is the smallest estimates that make the errors.
    ends = np.log([2 * special.gammaincinv(freedom / 2, p) / freedom for p in (1e-10, 1 - 1e-10)]) / 2
    scale = np.exp(np.linspace(ends[0], ends[1], 300))
    density = special.softmax(freedom * (np.log(scale) - scale**2 / 2))

    def excess(critical: float) -> float:
        below, above = ((shared + side * critical * scale[:, None]) / np.sqrt(1 - correlation) for side in (-1, 1))
        return 1 - density @ (special.ndtr(above) - special.ndtr(below)) ** count @ weights - alpha

    return optimize.brentq(excess, alone, 1.01 * bonferroni)


def detectable(seeds: int, comparisons: int, deviation: float, trials: float | None, level: float = 0.5) -> float:
    """The difference that `paired` finds four times in five, when runs vary by `deviation` about `level`."""
    values = level + deviation * np.random.default_rng(0).standard_normal((4000, comparisons + 1, seeds))
    found = paired(values if trials is None else values.clip(0, 1), trials)
    return float(np.quantile(found.margin - found.difference, POWER))
