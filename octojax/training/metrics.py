"""Figures gathered between two log lines, and the files that they go to."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter

from octojax.training.step import Report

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
        sums = np.array(list(self._terms.values()))  # [terms, 2, sources]
        totals, weights = sums[:, 0], sums[:, 1]
        line = {"loss": float((totals.sum(1) / np.maximum(weights.sum(1), 1)).sum())}
        for i, name in enumerate(self._names):
            if weights[:, i].any():
                line[f"loss/{name}"] = float((totals[:, i] / np.maximum(weights[:, i], 1)).sum())
            line[f"share/{name}"] = float(self._samples[i] / self._samples.sum())
        return line

    def reset(self) -> None:
        self._terms = {}


class MetricsLog:
    """Appends to `metrics.jsonl` and TensorBoard, having dropped what was logged after the step it resumes from."""

    def __init__(self, run: Path, start: int) -> None:
        self._file = (run / METRICS).open("a+b")
        self._file.seek(0)
        kept = 0
        for line in self._file:
            if not line.endswith(b"\n") or json.loads(line)["step"] > start:
                break
            kept += len(line)
        self._file.truncate(kept)
        self._board = SummaryWriter(os.fspath(run / TENSORBOARD), purge_step=start + 1)

    def write(self, step: int, line: dict[str, float]) -> None:
        self._file.write(json.dumps({"step": step, **line}).encode() + b"\n")
        self._file.flush()
        for name, value in line.items():
            self._board.add_scalar(name, value, step)

    def sync(self) -> None:
        """Puts the log on disk, so that no checkpoint is ever ahead of it."""
        os.fsync(self._file.fileno())
        self._board.flush()

    def close(self) -> None:
        self._board.close()
        self._file.close()


def read_metrics(run: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in (run / METRICS).read_bytes().splitlines()]
