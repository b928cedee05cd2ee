"""Success rates, never without their intervals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_Z = 1.959963984540054  # two-sided 95%


class Rate(NamedTuple):
    successes: int
    trials: int

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Rate":
        results = list(outcomes)
        return cls(sum(results), len(results))

    @property
    def value(self) -> float:
        return self.successes / self.trials

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval."""
        spread = _Z * math.sqrt(self.successes * (1 - self.value) + _Z**2 / 4)
        centre, total = self.successes + _Z**2 / 2, self.trials + _Z**2
        return max((centre - spread) / total, 0), min((centre + spread) / total, 1)

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "rate": self.value, "interval": self.interval}

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.successes}/{self.trials} ({low:.1%}-{high:.1%})"
