"""Each arm less the baseline, on every target and overall, with intervals that hold together."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, harmonic_mean
from typing import Any, Literal, NamedTuple

import numpy as np

from octojax.ablate.intervals import paired
from octojax.ablate.outcome import Arm, Measured, Outcome
from octojax.evaluate.rates import ALPHA, Interval

Runs = Mapping[str, Mapping[int, Outcome]]
"""That finished, by arm and seed."""
_Measures = Mapping[int, Mapping[str, Measured]]


class Difference(NamedTuple):
    """An arm less the baseline, on the seeds that both finished."""

    kind: str
    target: str | None
    """None for the overall row."""
    arm: str
    over: tuple[str, ...]
    """The targets that went into it."""
    by_seed: dict[int, float]
    baseline: float
    value: float
    trials: float | None
    interval: Interval | None = None
    deviation: float | None = None
    """Of one run of this measure, pooled over the arms."""

    @property
    def difference(self) -> float:
        return self.value - self.baseline

    @property
    def relative(self) -> float | None:
        return self.difference / self.baseline if self.baseline else None

    @property
    def gain(self) -> float:
        """Above 0 if the arm did better: a difference of rates, or the share of the error that went."""
        return -(self.relative or self.difference) if self.kind == "error" else self.difference

    @property
    def verdict(self) -> Literal["better", "worse", "inconclusive", "no verdict"]:
        if self.interval is None:
            return "no verdict"
        if self.interval[0] <= 0 <= self.interval[1]:
            return "inconclusive"
        return "better" if self.gain > 0 else "worse"

    def shown(self) -> dict[str, str]:
        """Its numbers as people read them. Differences of rates are in points."""
        if self.kind == "error":
            digits = max(3 - math.floor(math.log10(self.baseline or self.value or 1)), 0)
            level, step, unit = f"{{:.{digits}f}}", f"{{:+.{digits}f}}", ""
        else:
            level, step, unit = "{:.1%}", "{:+.1%}", " points"
        change, *ends = (step.format(x).removesuffix("%") for x in (self.difference, *(self.interval or ())))
        return {
            "baseline": level.format(self.baseline),
            "value": level.format(self.value),
            "difference": change + unit,
            "interval": " to ".join(ends) or "one seed",
            "relative": "" if self.relative is None else f"{self.relative:+z.0%}",
        }

    def to_json(self) -> dict[str, Any]:
        derived = {name: getattr(self, name) for name in ("difference", "relative", "verdict")}
        return self._asdict() | derived | {"by_seed": {str(seed): x for seed, x in self.by_seed.items()}}


def _lacks(arm: Arm, source: str) -> bool:
    return source in arm.without or bool(arm.only and source not in arm.only)


def differences(kind: str, arms: Sequence[Arm], runs: Runs) -> list[Difference]:
    """The overall rows, which are one family, and then each target's, which together are another."""
    baseline, *others = arms
    measured = {
        arm.name: {seed: {m.target: m for m in run.measures if m.kind == kind} for seed, run in runs[arm.name].items()}
        for arm in arms
    }
    targets = list(dict.fromkeys(target for run in measured[baseline.name].values() for target in run))

    def stranger(arm: Arm, over: Sequence[str]) -> bool:
        """Errors on data that an arm never saw are large and erratic, and would blur the other arms' differences."""
        return kind == "error" and 2 * sum(_lacks(arm, name) for name in over) > len(over)

    overall, single = defaultdict(list), defaultdict(list)
    for arm in others:
        shared = [target for target in targets if any(target in run for run in measured[arm.name].values())]
        for target in shared:
            single[(target,), stranger(arm, [target])].append(arm.name)
        # A source that either side lacks is bound to suffer there, which would hide what happens to the rest.
        kept = tuple(name for name in shared if kind != "error" or not (_lacks(arm, name) or _lacks(baseline, name)))
        if len(targets) > 1 and kept:
            overall[kept, stranger(arm, kept)].append(arm.name)

    rows: list[Difference] = []
    for family in (overall, single):
        for (over, strangers), names in family.items():
            pool = {arm.name: measured[arm.name] for arm in others if strangers or not stranger(arm, over)}
            alpha = ALPHA * len(names) / sum(map(len, family.values()))
            found = _compare(kind, over, measured[baseline.name], pool, alpha, len(names))
            rows += [row._replace(target=None) if family is overall else row for row in found if row.arm in names]
    order = [arm.name for arm in arms]
    return sorted(rows, key=lambda row: ([None, *targets].index(row.target), order.index(row.arm)))


def _compare(
    kind: str, over: tuple[str, ...], baseline: _Measures, pool: Mapping[str, _Measures], alpha: float, count: int
) -> Iterator[Difference]:
    """Every arm of the `pool` tells how runs vary. The intervals of `count` of them hold together at `alpha`."""

    def averages(runs: _Measures) -> dict[int, float]:
        whole = {seed: [run[name].value for name in over] for seed, run in runs.items() if run.keys() >= set(over)}
        if kind == "error":  # they have different scales, so theirs is the geometric mean
            return {seed: math.prod(x ** (1 / len(over)) for x in values) for seed, values in whole.items()}
        return {seed: fmean(values) for seed, values in whole.items()}

    base = averages(baseline)
    arms = {arm: {seed: x for seed, x in averages(runs).items() if seed in base} for arm, runs in pool.items()}
    counts = [m.trials for run in baseline.values() for m in run.values() if m.target in over and m.trials]
    trials = len(over) * float(harmonic_mean(counts)) if counts and kind != "error" else None
    margins, deviation = {}, None
    if enough := {arm: values for arm, values in arms.items() if len(values) > 1}:
        table = [[values.get(seed, np.nan) for seed in base] for values in (base, *enough.values())]
        found = paired(np.array(table), trials, alpha, count)
        margins, deviation = dict(zip(enough, found.margin.tolist(), strict=True)), float(found.deviation)
    for arm, values in arms.items():
        if values:
            by_seed = {seed: x - base[seed] for seed, x in values.items()}
            means = fmean(base[seed] for seed in values), fmean(values.values())
            row = Difference(kind, over[0], arm, over, by_seed, *means, trials)
            if arm in margins:
                limit = math.inf if kind == "error" else 1.0
                interval = max(row.difference - margins[arm], -limit), min(row.difference + margins[arm], limit)
                row = row._replace(interval=interval, deviation=deviation)
            yield row
