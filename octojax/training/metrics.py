"""Figures gathered between two log lines."""

import json
import os
from typing import Any

import numpy as np

from octojax.checkpoint.place import Place
from octojax.errors import OctojaxError
from octojax.training.step import Report
from octojax.types import ACCURACY, losses

METRICS, TENSORBOARD = "metrics.jsonl", "tensorboard"


class Tally:
    """Saved in checkpoints, so that a resumed run logs the very numbers that an unbroken one would."""

    def __init__(self, names: list[str], saved: dict[str, Any] | None = None) -> None:
        self._names = names
        self._samples = np.array(saved["samples"] if saved else np.zeros(len(names), int))
        self.skipped = saved["skipped"] if saved else 0
        self._terms = {name: np.array(sums) for name, sums in (saved["terms"] if saved else {}).items()}

    def to_json(self) -> dict[str, Any]:
        terms = {name: sums.tolist() for name, sums in self._terms.items()}
        return {"samples": self._samples.tolist(), "skipped": self.skipped, "terms": terms}

    def add(self, report: Report) -> None:
        self._samples += report.samples
        self.skipped += int(report.skipped)
        for name, term in report.terms.items():
            self._terms[name] = self._terms.get(name, 0) + np.array(term, np.float64)

    def means(self) -> dict[str, float]:
        """Losses since the last `reset`, and shares of samples since the start of the run."""
        sums = np.array(list(losses(self._terms).values()))  # [terms, 2, sources]
        totals, weights = sums[:, 0], sums[:, 1]
        terms = totals.sum(1) / np.maximum(weights.sum(1), 1)
        line = {"loss": float(terms.sum())}
        if len(terms) > 1:
            line |= {f"term/{name}": float(value) for name, value in zip(losses(self._terms), terms, strict=True)}
        if ACCURACY in self._terms:
            right, count = self._terms[ACCURACY].sum(1)
            line[ACCURACY] = float(right / max(count, 1))
        for i, name in enumerate(self._names):
            if weights[:, i].any():
                line[f"loss/{name}"] = float((totals[:, i] / np.maximum(weights[:, i], 1)).sum())
            line[f"share/{name}"] = float(self._samples[i] / self._samples.sum())
        return line

    def reset(self) -> None:
        self._terms = {}


def read_metrics(run: str | os.PathLike[str]) -> list[dict[str, float]]:
    if (contents := (Place(run) / METRICS).read()) is None:
        raise OctojaxError(f"{run} has no {METRICS}.")
    return [json.loads(line) for line in contents.splitlines()]
