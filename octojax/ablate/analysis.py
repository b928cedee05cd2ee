"""Which arms of a study may be compared, what their differences show, and what the study could have missed."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import median
from typing import Any

from rich.table import Table
from rich.text import Text

from octojax import console
from octojax.ablate.differences import Difference, Runs, differences
from octojax.ablate.intervals import detectable
from octojax.ablate.outcome import Arm, Findings, Outcome
from octojax.console import printable
from octojax.evaluate.cells import listed

FORMAT_VERSION = 1
KINDS = ("success", "fine-tuned success", "error")
ASSUMED_DEVIATION = 0.05
"""Of a success rate between seeds, until some have been run."""


@dataclass(frozen=True)
class Analysis:
    findings: Findings
    runs: Runs
    differences: tuple[Difference, ...]
    refused: dict[str, str]
    """The arms that are not compared, and why."""
    unfinished: tuple[Outcome, ...]
    """Runs that failed or have not been made."""

    def headlines(self, kind: str) -> dict[str, Difference]:
        """Each arm's overall row, or its only one."""
        return {row.arm: row for row in reversed(self.differences) if row.kind == kind}

    def scope(self, row: Difference) -> str:
        if row.target is not None:
            return f"on {row.target}"
        baseline = self.runs[self.findings.arms[0].name].values()
        targets = {m.target for run in baseline for m in run.measures if m.kind == row.kind}
        return "overall" if len(row.over) == len(targets) else f"over {len(row.over)} of {len(targets)} targets"

    def problems(self) -> list[str]:
        lines = [f"'{arm}' is not compared: {why}." for arm, why in self.refused.items()]
        for (arm, why), runs in groupby(self.unfinished, lambda run: (run.arm, run.failure)):
            seeds = [run.seed for run in runs]
            lines.append(f"'{arm}' did not finish with seed{'s' * (len(seeds) > 1)} {listed(seeds, len(seeds))}: {why}")
        return lines

    @cached_property
    def sensitivity(self) -> list[str]:
        """`smallest_effect` again, from the variation that was seen."""
        lines = []
        for kind in KINDS:
            if rows := [row for row in self.headlines(kind).values() if row.interval]:
                seeds, deviation = max(len(row.by_seed) for row in rows), median(row.deviation or 0 for row in rows)
                level = median(row.baseline for row in rows) if kind == "error" else 0.5
                size = detectable(seeds, len(rows), deviation, rows[0].trials, level)
                spread, effect = f"{100 * deviation:.1f} points", _points(size)
                if kind == "error":
                    spread, effect = f"{deviation:.2g}", f"{size:.2g}" + (f" ({size / level:.0%})" if level else "")
                lines.append(
                    f"{kind.capitalize()} varied by {spread} between seeds, so the smallest effect on it that "
                    f"{seeds} seeds detect four times in five is about {effect}."
                )
        return lines

    def table(self) -> Table:
        table = console.table(("Arm", "Mean", "Difference", "Interval", "Verdict"), (), compact=True)
        for (kind, target), rows in groupby(self.differences, lambda row: (row.kind, row.target)):
            table.add_row(Text(printable(f"{kind.capitalize()}, {target or 'overall'}"), "bold"))
            for row in rows:
                shown, seeds = row.shown(), len(row.by_seed)
                name = f" {printable(row.arm)}" + f" ({seeds} seeds)" * (1 < seeds < len(self.findings.seeds))
                change = shown["difference"].removesuffix(" points") + f" ({shown['relative']})" * bool(row.baseline)
                table.add_row(Text(name), shown["value"], change, shown["interval"], row.verdict)
        for column in table.columns[1:]:
            column.no_wrap = True
        lines = [f"Differences are from '{self.findings.arms[0].name}', and those of rates are in points."]
        table.caption, table.caption_justify = Text("\n".join(map(printable, lines + self.problems()))), "left"
        return table

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "title": self.findings.title,
            "baseline": self.findings.arms[0].name,
            "differences": [row.to_json() for row in self.differences],
            "refused": self.refused,
            "unfinished": [run.model_dump(include={"arm", "seed", "failure"}) for run in self.unfinished],
            "sensitivity": self.sensitivity,
            "findings": self.findings.model_dump(mode="json"),
        }


def analyse(findings: Findings) -> Analysis:
    made = {(run.arm, run.seed): run for run in findings.outcomes}
    runs: dict[str, dict[int, Outcome]] = {arm.name: {} for arm in findings.arms}
    unfinished = []
    for name, seed in ((name, seed) for name in runs for seed in findings.seeds):
        run = made.get((name, seed)) or Outcome(arm=name, seed=seed, failure="Not run yet.")
        if run.failure is None:
            runs[name][seed] = run
        else:
            unfinished.append(run)
    baseline, *others = findings.arms
    refused = {arm.name: why for arm in others if (why := _objection(baseline, arm, runs))}
    arms = [arm for arm in findings.arms if arm.name not in refused]
    rows = tuple(row for kind in KINDS for row in differences(kind, arms, runs))
    return Analysis(findings, runs, rows, refused, tuple(unfinished))


def _objection(baseline: Arm, arm: Arm, runs: Runs) -> str | None:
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


def _points(size: float) -> str:
    return f"{100 * size:.0f} points" + " (more than there are)" * (size > 1)


def smallest_effect(seeds: int, comparisons: int, trials: int | None) -> str:
    """`comparisons` counts the arms other than the baseline, and `trials` the episodes that test one run."""
    if seeds < 2 or comparisons < 1:
        return "This study can detect no effect: a verdict takes at least two seeds and two arms."
    sizes = f"{detectable(seeds, comparisons, 1, None):.1f} standard deviations between seeds in error"
    if trials:
        size = detectable(seeds, comparisons, math.sqrt(ASSUMED_DEVIATION**2 + 0.25 / trials), trials)
        sizes += (
            f", and {_points(size)} of success near 50% on {trials:,} episodes, if seeds vary by "
            f"{_points(ASSUMED_DEVIATION)} beyond the luck of the episodes"
        )
    return (
        f"With {seeds} seeds and {comparisons} arm{'s' * (comparisons > 1)} against the baseline, the smallest "
        f"overall effect that this study detects four times in five is {sizes}."
    )
