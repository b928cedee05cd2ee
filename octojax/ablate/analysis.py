"""Each arm of a study against its baseline: which runs may be compared, and what their differences show."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from rich.table import Table
from rich.text import Text

from octojax import console
from octojax.ablate.intervals import detectable, paired
from octojax.ablate.outcome import Arm, Findings, Measured, Outcome
from octojax.evaluate.cells import listed, printable
from octojax.evaluate.rates import ALPHA, Interval

FORMAT_VERSION = 1
KINDS = ("success", "fine-tuned success", "error")
ASSUMED_DEVIATION = 0.05
"""Of a success rate between seeds, until some have been run."""
_Runs = dict[str, dict[int, Outcome]]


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
    interval: Interval | None = None
    deviation: float | None = None
    """Of one run of this measure, pooled over the arms."""
    trials: float | None = None

    @property
    def difference(self) -> float:
        return self.value - self.baseline

    @property
    def relative(self) -> float | None:
        return self.difference / self.baseline if self.baseline else None

    @property
    def verdict(self) -> Literal["better", "worse", "inconclusive", "no verdict"]:
        if self.interval is None:
            return "no verdict"
        if self.interval[0] <= 0 <= self.interval[1]:
            return "inconclusive"
        return "better" if (self.difference < 0) == (self.kind == "error") else "worse"

    def shown(self) -> dict[str, str]:
        """Its numbers as people read them. Differences of rates are in points."""
        level, step = ("{:.3g}", "{:+.3g}") if self.kind == "error" else ("{:.1%}", "{:+.1%}")
        change, *ends = (step.format(x).removesuffix("%") for x in (self.difference, *(self.interval or ())))
        return {
            "baseline": level.format(self.baseline),
            "value": level.format(self.value),
            "difference": change + " points" * (self.kind != "error"),
            "interval": " to ".join(ends) or "one seed",
            "relative": "" if self.relative is None else f"{self.relative:+.0%}",
        }

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {name: getattr(self, name) for name in ("difference", "relative", "verdict")}


@dataclass(frozen=True)
class Analysis:
    findings: Findings
    differences: tuple[Difference, ...]
    refused: dict[str, str]
    """The arms that are not compared, and why."""
    unfinished: tuple[Outcome, ...]
    """Runs that failed or have not been made."""

    def headlines(self, kind: str) -> list[Difference]:
        """For each arm its overall row, or its only one."""
        rows = [row for row in self.differences if row.kind == kind]
        first = {row.arm: row for row in reversed(rows)}
        return [first[arm.name] for arm in self.findings.arms if arm.name in first]

    def problems(self) -> list[str]:
        return [f"'{arm}' is not compared: {why}." for arm, why in self.refused.items()] + [
            f"'{run.arm}' with seed {run.seed} did not finish: {run.failure}" for run in self.unfinished
        ]

    def sensitivity(self) -> list[str]:
        """`smallest_effect` again, from the variation that was seen."""
        sizes = []
        for kind in KINDS:
            if rows := [row for row in self.headlines(kind) if row.deviation is not None]:
                row = max(rows, key=lambda row: row.deviation or 0)
                seeds, deviation = min(len(row.by_seed) for row in rows), row.deviation or 0
                size = detectable(seeds, len(rows), deviation, row.trials, row.baseline if kind == "error" else 0.5)
                if kind == "error":
                    effect = f"{size:.2g}" + (f" ({size / row.baseline:.0%} of the baseline's)" if row.baseline else "")
                    sizes.append(f"{effect} in error, which varied by {deviation:.2g} between seeds")
                else:
                    sizes.append(f"{_points(size)} {kind}, which varied by {100 * deviation:.1f} points between seeds")
        return [f"Four times in five, a study like this one would detect {size}." for size in sizes]

    def table(self) -> Table:
        rows = [
            (row.kind, row.target or "overall", row.arm, *row.shown().values(), str(len(row.by_seed)), row.verdict)
            for row in self.differences
        ]
        columns = ("Measure", "Target", "Arm", "Baseline", "Value", "Difference", "Interval", "Relative", "Seeds")
        table = console.table((*columns, "Verdict"), ([printable(cell) for cell in row] for row in rows))
        for column in table.columns:
            column.overflow = "fold"
        table.caption, table.caption_justify = Text("\n".join(map(printable, self.problems()))), "left"
        return table

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "title": self.findings.title,
            "baseline": self.findings.arms[0].name,
            "differences": [row.to_json() for row in self.differences],
            "refused": self.refused,
            "unfinished": [run.model_dump(include={"arm", "seed", "failure"}) for run in self.unfinished],
            "sensitivity": self.sensitivity(),
            "findings": self.findings.model_dump(mode="json"),
        }


def analyse(findings: Findings) -> Analysis:
    made = {(run.arm, run.seed): run for run in findings.outcomes}
    runs: _Runs = {arm.name: {} for arm in findings.arms}
    unfinished = []
    for name, seed in ((name, seed) for name in runs for seed in findings.seeds):
        run = made.get((name, seed)) or Outcome(arm=name, seed=seed, failure="it has not been run.")
        if run.failure is None:
            runs[name][seed] = run
        else:
            unfinished.append(run)
    baseline, *others = findings.arms
    refused = {arm.name: why for arm in others if (why := _objection(baseline, arm, runs))}
    arms = [arm for arm in findings.arms if arm.name not in refused]
    differences = [row for kind in KINDS for row in _differences(kind, arms, runs)]
    return Analysis(findings, tuple(differences), refused, tuple(unfinished))


def _objection(baseline: Arm, arm: Arm, runs: _Runs) -> str | None:
    pairs = [(run, runs[arm.name][seed]) for seed, run in runs[baseline.name].items() if seed in runs[arm.name]]
    if not pairs:
        return "no seed finished in both it and the baseline"
    unlike = {key for a, b in pairs for key in a.data | b.data if a.data.get(key) != b.data.get(key)}
    if unasked := sorted(unlike - {*arm.may_differ, *baseline.may_differ}):
        return f"it differs from the baseline in {listed(unasked)}, which the study did not ask for"
    first, second = (
        {(m.kind, m.target, m.trials) for run in side for m in run.measures} for side in zip(*pairs, strict=True)
    )
    if uneven := sorted({a[1] for a in first for b in second if a[:2] == b[:2] and a != b}):
        return f"its runs and the baseline's were not given the same number of episodes on {listed(uneven)}"
    return None if first & second else "it has no measure in common with the baseline"


def _differences(kind: str, arms: Sequence[Arm], runs: _Runs) -> Iterator[Difference]:
    measured: dict[str, dict[int, dict[str, Measured]]] = {
        arm.name: {seed: {m.target: m for m in run.measures if m.kind == kind} for seed, run in runs[arm.name].items()}
        for arm in arms
    }
    overall, single = defaultdict(list), defaultdict(list)
    targets = list(dict.fromkeys(target for run in measured[arms[0].name].values() for target in run))
    for arm in arms[1:]:
        shared = [target for target in targets if any(target in run for run in measured[arm.name].values())]
        for target in shared:
            single[(target,)].append(arm.name)
        # A dropped source is bound to suffer, which would hide what its absence does to the rest.
        if len(targets) > 1 and (kept := tuple(target for target in shared if target not in arm.without)):
            overall[kept].append(arm.name)
    for family in (overall, single):
        size = sum(map(len, family.values()))
        for over in sorted(family, key=lambda over: targets.index(over[0])):
            names, target = family[over], None if family is overall else over[0]
            rows = _compare(kind, target, over, measured, len(names) / size, names)
            yield from (row for row in rows if row.arm in names)


def _compare(
    kind: str,
    target: str | None,
    over: tuple[str, ...],
    measured: dict[str, dict[int, dict[str, Measured]]],
    share: float,
    names: Sequence[str],
) -> Iterator[Difference]:
    """Every arm that has the targets `over` tells how runs vary. `names` get their `share` of the family's 5%."""
    whole = {
        arm: {seed: [run[name] for name in over] for seed, run in runs.items() if run.keys() >= set(over)}
        for arm, runs in measured.items()
    }
    (_, base), *others = (
        (arm, {seed: _average(kind, [m.value for m in run]) for seed, run in runs.items()})
        for arm, runs in whole.items()
    )
    counts = [m.trials for m in next(iter(next(iter(whole.values())).values()), []) if m.trials]
    trials = len(counts) ** 2 / sum(1 / count for count in counts) if counts else None
    rows = {
        arm: Difference(
            kind,
            target,
            arm,
            over,
            by_seed={seed: values[seed] - base[seed] for seed in seeds},
            baseline=math.fsum(base[seed] for seed in seeds) / len(seeds),
            value=math.fsum(values[seed] for seed in seeds) / len(seeds),
            trials=trials,
        )
        for arm, values in others
        if (seeds := [seed for seed in base if seed in values])
    }
    if enough := {arm: values for arm, values in others if arm in rows and len(rows[arm].by_seed) > 1}:
        table = np.array([[values.get(seed, np.nan) for seed in base] for values in (base, *enough.values())])
        found = paired(table, trials, ALPHA * share, len(names))
        limit = math.inf if kind == "error" else 1.0
        for arm, margin in zip(enough, found.margin.tolist(), strict=True):
            interval = max(rows[arm].difference - margin, -limit), min(rows[arm].difference + margin, limit)
            rows[arm] = rows[arm]._replace(interval=interval, deviation=float(found.deviation))
    yield from rows.values()


def _average(kind: str, values: Sequence[float]) -> float:
    """Errors have different scales, so theirs is the geometric mean."""
    return math.prod(x ** (1 / len(values)) for x in values) if kind == "error" else math.fsum(values) / len(values)


def _points(size: float) -> str:
    return f"{100 * size:.0f} points of" if size <= 1 else "no difference in"


def smallest_effect(seeds: int, comparisons: int, trials: int | None) -> str:
    """`comparisons` counts the arms other than the baseline, and `trials` the episodes that test one run."""
    if seeds < 2 or comparisons < 1:
        return "This study can detect no effect: a verdict takes at least two seeds and two arms."
    sizes = f"{detectable(seeds, comparisons, 1, None):.1f} standard deviations between seeds in overall error"
    if trials:
        size = detectable(seeds, comparisons, math.sqrt(ASSUMED_DEVIATION**2 + 0.25 / trials), trials)
        sizes = (
            f"{_points(size)} success near 50% (on {trials:,} episodes, if seeds vary by "
            f"{100 * ASSUMED_DEVIATION:.0f} points beyond the luck of those), and {sizes}"
        )
    arms = f"{comparisons} arm" + "s" * (comparisons > 1)
    return f"With {seeds} seeds and {arms} against the baseline, this study would detect, four times in five, {sizes}."
