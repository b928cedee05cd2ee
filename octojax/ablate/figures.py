"""Where the marks of a report's figures go. The page draws them, so that its text wraps and follows its colours."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from octojax.ablate.analysis import KINDS, Analysis
from octojax.ablate.differences import Difference
from octojax.ablate.outcome import Outcome

_POINTS = 60
WIDTH, HEIGHT = 400, 200


class Forest(NamedTuple):
    """The arms' differences on one measure, on one scale."""

    rows: list[Difference]
    reach: float
    """Of the scale, to each side of 0."""

    def x(self, value: float) -> str:
        return f"{50 + 48 * min(max(value / self.reach, -1), 1):.1f}%"


def forests(analysis: Analysis, kind: str) -> Iterator[Forest]:
    for _, group in groupby((row for row in analysis.differences if row.kind == kind), lambda row: row.target):
        rows = list(group)
        ends = [max(map(abs, row.interval)) for row in rows if row.interval] or [0.0]
        farthest = max(abs(x) for row in rows for x in row.by_seed.values())
        # One very wide interval runs off the scale rather than squeeze the rest.
        yield Forest(rows, max(farthest, min(max(ends), 2 * max(farthest, median(ends)))) or 1)


class HeatMap(NamedTuple):
    kind: str
    dropped: bool
    """Whether its rows are sources that were left out, or that were trained on alone."""
    targets: list[str | None]
    rows: list[tuple[str, list[Difference | None]]]
    largest: float

    def depth(self, row: Difference) -> str:
        """Of a cell's colour. It goes by the square root, so that a source's effect on itself drowns no other."""
        return f"{65 * (abs(row.gain) / self.largest) ** 0.5:.0f}%"


def heat_maps(analysis: Analysis) -> Iterator[HeatMap]:
    for dropped in (True, False):
        arms = {arm.name: names for arm in analysis.findings.arms if (names := arm.without if dropped else arm.only)}
        for kind in KINDS:
            if cells := {(x.arm, x.target): x for x in analysis.differences if x.kind == kind and x.arm in arms}:
                targets = list(dict.fromkeys(target for _, target in cells))
                rows = [
                    (
                        ", ".join(sources) + f" ({arm})" * (list(arms.values()).count(sources) > 1),
                        [cells.get((arm, target)) for target in targets],
                    )
                    for arm, sources in arms.items()
                ]
                yield HeatMap(kind, dropped, targets, rows, max(abs(x.gain) for x in cells.values()) or 1)


def exposure(runs: Sequence[Outcome], source: str) -> tuple[float, float | None] | None:
    """A source's share of the samples and its epochs, averaged over seeds."""
    if not (drawn := [run for run in runs if run.samples.get(source)]):
        return None
    epochs = [run.epochs[source] for run in drawn if source in run.epochs]
    share = fmean(run.samples.get(source, 0) / (sum(run.samples.values()) or 1) for run in runs)
    return share, fmean(epochs) if epochs else None


class Curves(NamedTuple):
    """One metric of every run, on one scale."""

    paths: dict[str, str]
    """In SVG, by arm, with a line for each seed."""
    low: float
    high: float
    steps: float
    logarithmic: bool


def curves(analysis: Analysis) -> dict[str, Curves]:
    lines: dict[str, dict[str, list[np.ndarray]]] = {}
    for arm, runs in analysis.runs.items():
        for key, points in (curve for run in runs.values() for curve in run.curves.items() if curve[1]):
            starts = np.unique(np.arange(_POINTS) * len(points) // _POINTS)
            means = np.add.reduceat(np.array(points, float), starts) / np.diff([*starts, len(points)])[:, None]
            means[-1, 0] = points[-1][0]  # so that the line ends where the run did
            lines.setdefault(key, {}).setdefault(arm, []).append(means)
    return {key: _scaled(arms) for key, arms in lines.items()}


def _scaled(arms: dict[str, list[np.ndarray]]) -> Curves:
    steps, values = np.concatenate([line for lines in arms.values() for line in lines]).T
    low, high, last = values.min(), values.max(), steps.max()
    logarithmic = bool(0 < 5 * low < high)
    scale = np.log if logarithmic else np.asarray

    def path(line: np.ndarray) -> str:
        heights = (scale(line[:, 1]) - scale(low)) / (scale(high) - scale(low) or 1)
        points = zip(WIDTH * (0.01 + 0.98 * line[:, 0] / (last or 1)), HEIGHT * (0.97 - 0.94 * heights), strict=True)
        return "M" + " ".join(f"{x:.0f} {y:.0f}" for x, y in points) + "h0"

    return Curves({arm: "".join(map(path, lines)) for arm, lines in arms.items()}, low, high, last, logarithmic)
