"""A report as one HTML file, with its pictures inside it and its figures drawn as SVG."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from octojax.data.audit.exhibits import Histogram, Trace
from octojax.data.audit.report import Report
from octojax.data.pages import render
from octojax.errors import OctojaxError

_WIDTH, _HEIGHT = 400, 100


def write_html(report: Report, path: str | Path) -> None:
    filters: dict[str, Any] = {"bars": _bars, "lines": _lines, "base64": lambda data: base64.b64encode(data).decode()}
    page = render("data/audit/page.html", filters, report=report, box=f"0 0 {_WIDTH} {_HEIGHT}")
    path = Path(path).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise OctojaxError(f"Cannot write {path}: {error.strerror}.") from None


def _bars(histogram: Histogram) -> str:
    """An SVG path. Heights go by the square root of the count, so that rare values show."""
    tops = _HEIGHT - np.ceil(_HEIGHT * np.sqrt(histogram.counts / histogram.counts.max()))
    return f"M0 {_HEIGHT}" + "".join(f"V{top:.0f}h{_WIDTH / len(tops):g}" for top in tops) + f"V{_HEIGHT}z"


def _lines(trace: Trace) -> dict[str, str | float]:
    """SVG paths on one scale, the height of 0, and the ends of that scale."""
    both = np.concatenate([trace.command, trace.answer, [0]])
    low, high = both[np.isfinite(both)].min(), both[np.isfinite(both)].max()

    def heights(values: np.ndarray) -> np.ndarray:
        return _HEIGHT * (0.97 - 0.94 * (values - low) / (high - low or 1))

    def path(values: np.ndarray) -> str:
        drawn = np.isfinite(values)
        points = zip(np.linspace(0, _WIDTH, len(values)), heights(values), drawn, [False, *drawn], strict=False)
        return "".join(
            f"L{x:.0f} {y:.0f}" if joined else f"M{x:.0f} {y:.0f}h0" for x, y, shown, joined in points if shown
        )

    zero = f"M0 {heights(np.zeros(1))[0]:.0f}H{_WIDTH}"
    return {"command": path(trace.command), "answer": path(trace.answer), "zero": zero, "low": low, "high": high}
