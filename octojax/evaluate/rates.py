"""Success rates and mean scores, never without their intervals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

ALPHA = 0.05
Z = 1.959963984540054  # two-sided 95%
Interval = tuple[float, float]


def wilson(rate: float, trials: float) -> Interval:
    """Wilson's 95% score interval."""
    spread = Z * math.sqrt(trials * rate * (1 - rate) + Z**2 / 4)
    centre, total = trials * rate + Z**2 / 2, trials + Z**2
    return (centre - spread) / total if rate > 0 else 0.0, (centre + spread) / total if rate < 1 else 1.0


class Rate(NamedTuple):
    successes: int
    trials: int

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> Rate:
        results = list(outcomes)
        return cls(sum(results), len(results))

    @property
    def value(self) -> float:
        return self.successes / self.trials

    @property
    def interval(self) -> Interval:
        return wilson(self.value, self.trials)

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "rate": self.value, "interval": self.interval}

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.successes}/{self.trials} ({low:.1%}-{high:.1%})"


class Mean(NamedTuple):
    value: float
    error: float
    """The standard error."""
    count: int  # type: ignore[assignment]

    @classmethod
    def of(cls, values: Iterable[float]) -> Mean:
        numbers = list(values)
        count, mean = len(numbers), math.fsum(numbers) / len(numbers)
        return cls(mean, math.hypot(*(x - mean for x in numbers)) / math.sqrt(count * max(count - 1, 1)), count)

    @property
    def interval(self) -> Interval | None:
        """Student's 95% interval. One value has none."""
        from scipy.special import stdtrit

        spread = float(stdtrit(self.count - 1, 1 - ALPHA / 2)) * self.error
        return (self.value - spread, self.value + spread) if self.count > 1 else None

    def to_json(self) -> dict[str, object]:
        return {"mean": self.value, "interval": self.interval, "count": self.count}

    def __str__(self) -> str:
        interval = self.interval
        return f"{self.value:.3g} " + ("({:.3g} to {:.3g})".format(*interval) if interval else "(one trial)")
