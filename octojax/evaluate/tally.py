"""The counts of two policies' trials, and the difference between their success rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from octojax.evaluate import exact
from octojax.evaluate.rates import Interval, Rate, Z, wilson


@dataclass(frozen=True)
class Tally:
    """Pairs by which policy succeeded, and groups of unpaired trials. A meets B only within one of these."""

    both: int = 0
    only_a: int = 0
    only_b: int = 0
    neither: int = 0
    groups: tuple[tuple[Rate, Rate], ...] = ()
    scores: tuple[tuple[float, float], ...] = ()
    """Of the pairs that have them."""

    @classmethod
    def sum(cls, parts: Sequence[Tally]) -> Tally:
        both, only_a, only_b, neither = map(
            sum, zip(*((p.both, p.only_a, p.only_b, p.neither) for p in parts), strict=True)
        )
        groups, scores = (group for p in parts for group in p.groups), (score for p in parts for score in p.scores)
        return cls(both, only_a, only_b, neither, tuple(groups), tuple(scores))

    @property
    def pairs(self) -> int:
        return self.both + self.only_a + self.only_b + self.neither

    @property
    def simple(self) -> bool:
        """Whether this is one group of unpaired trials."""
        return not self.pairs and len(self.groups) == 1

    @cached_property
    def _strata(self) -> list[tuple[float, Rate, Rate]]:
        """With Mantel and Haenszel's weights, under which pairs count as one group."""
        paired = (Rate(self.both + self.only_a, self.pairs), Rate(self.both + self.only_b, self.pairs))
        return [(_weight(a, b), a, b) for a, b in [paired] * bool(self.pairs) + list(self.groups)]

    @cached_property
    def _total(self) -> float:
        return math.fsum(weight for weight, _, _ in self._strata)

    @property
    def balanced(self) -> bool:
        """Whether both policies' trials are spread alike, so that the plain rates can be compared."""
        return len({a.trials / b.trials for _, a, b in self._strata}) == 1

    def rate(self, side: int) -> Rate:
        rates = [rates[side] for _, *rates in self._strata]
        return Rate(sum(rate.successes for rate in rates), sum(rate.trials for rate in rates))

    def weighted(self, side: int) -> tuple[float, Interval]:
        """A policy's rate with the weights that both share, and its interval for Kish's effective number of trials."""
        rate = math.fsum(weight * rates[side].value for weight, *rates in self._strata) / self._total
        effective = self._total**2 / sum(weight**2 / rates[side].trials for weight, *rates in self._strata)
        return rate, wilson(rate, effective)

    @cached_property
    def difference(self) -> float:
        """A's rate less B's. Rounding keeps a tie from looking like a lead."""
        return round(self.weighted(0)[0] - self.weighted(1)[0], 14) + 0.0

    @property
    def discordance(self) -> float | None:
        """The share of pairs that one policy alone wins, if unpaired trials were paired by lot. One group has none."""
        by_lot = sum(_weight(a, b) * (a.value + b.value - 2 * a.value * b.value) for a, b in self.groups)
        return None if self.simple else ((self.only_a + self.only_b) / 2 + by_lot) / self._total

    @property
    def test(self) -> str:
        if self.simple:
            return "Boschloo" if sum(rate.trials for rate in self.groups[0]) <= exact.BOSCHLOO_TRIALS else "Fisher"
        return "Cochran-Mantel-Haenszel" if self.groups else "McNemar"

    @property
    def p(self) -> float:
        if self.test == "Boschloo":
            return exact.boschloo(*self.groups[0])
        return exact.conditional(self.only_a, self.only_b, self.groups)

    @property
    def interval(self) -> Interval:
        """At 95%: Newcombe's for one group, Bonett and Price's for pairs, and an extension of theirs for the rest."""
        if self.simple:
            a, b = self.groups[0]
            (low_a, high_a), (low_b, high_b) = a.interval, b.interval
            below, above = math.hypot(a.value - low_a, high_b - b.value), math.hypot(high_a - a.value, b.value - low_b)
            return self.difference - below, self.difference + above
        # Each policy is given one more pair that it alone wins, which weighs as much as the heaviest real trial.
        extra = max(weight / min(a.trials, b.trials) for weight, a, b in self._strata)
        lead, mass = (self.only_a - self.only_b) / 2, self.pairs / 2 + 2 * extra
        variance = (self.only_a + self.only_b) / 4 + 2 * extra**2 - lead**2 / (2 * mass)
        variance += sum(_weight(a, b) ** 2 * (_variance(a) + _variance(b)) for a, b in self.groups)
        total = self._total + 2 * extra
        centre, spread = self.difference * self._total / total, Z * math.sqrt(variance) / total
        return max(centre - spread, -1.0), min(centre + spread, 1.0)


def _weight(a: Rate, b: Rate) -> float:
    return a.trials * b.trials / (a.trials + b.trials)


def _variance(rate: Rate) -> float:
    """Unbiased, so that many small groups add up rightly. One trial gets the most that it could have."""
    return rate.value * (1 - rate.value) / (rate.trials - 1) if rate.trials > 1 else 0.25
