"""Means and intervals that count episodes as independent, since the frames of one are not."""

import numpy as np

from octojax.evaluate.rates import Mean
from octojax.schema import Record


def episode_means(values: np.ndarray, mask: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """The mean `[E]` of `values` `[N, H]` within `mask` `[N, H]`, for each distinct one of `episodes` `[N]` in it."""
    groups = np.unique(np.broadcast_to(episodes[:, None], mask.shape)[mask], return_inverse=True)[1]
    return np.bincount(groups, values[mask]) / np.bincount(groups)


class Estimate(Record):
    mean: float
    interval: tuple[float, float] | None
    """Student's 95% interval. A single episode has none."""

    @classmethod
    def of(cls, means: np.ndarray, lowest: float = 0.0) -> Estimate:
        """From one value `[E]` for each episode."""
        interval = (mean := Mean.of(means.tolist())).interval
        return cls(mean=mean.value, interval=interval and (max(interval[0], lowest), interval[1]))

    def __str__(self) -> str:
        return f"{self.mean:.3g}" + (" ({:.3g} to {:.3g})".format(*self.interval) if self.interval else "")
