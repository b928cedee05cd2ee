"""The little of a dataset that a report shows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Still(NamedTuple):
    jpeg: bytes
    place: str
    instruction: str


class Histogram(NamedTuple):
    label: str
    unit: str
    counts: np.ndarray  # [bins]
    low: float
    high: float


class Trace(NamedTuple):
    """One column over t steps. NaNs part the episodes."""

    label: str
    command: np.ndarray  # [t]
    answer: np.ndarray  # [t] what the state did


@dataclass
class Exhibits:
    stills: dict[str, list[Still]] = field(default_factory=dict)
    histograms: list[Histogram] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    traced_from: str = ""
