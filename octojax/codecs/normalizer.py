"""Per-dataset statistics, and the affine maps made from them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

import numpy as np

from octojax.codecs import streaming
from octojax.schema import Record

Method = Literal["z-score", "quantile", "min-max"]

ACTION_RANGE = 5.0
"""Normalized actions lie within this distance of zero, bar the outermost 0.1% at each end. Heads may clip there."""

OPENING = 0.5, 0.5
"""The offset and scale that take a gripper's 0 to 1 to -1 to 1."""

_PIECE = 1 << 19
_QUANTILES = {"min": 0, "q001": 0.001, "q01": 0.01, "q99": 0.99, "q999": 0.999, "max": 1}


def column_pieces(values: np.ndarray, rows: np.ndarray | None, column: int) -> Iterator[np.ndarray]:
    """One column of `[N, columns]` at the rows that are true in `[N]`, a bounded piece at a time."""
    for start in range(0, len(values), _PIECE):
        piece = values[start : start + _PIECE, column]
        yield piece if rows is None else piece[rows[start : start + _PIECE]]


class Statistics(Record):
    """One value for each column."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    min: tuple[float, ...]
    q001: tuple[float, ...]
    q01: tuple[float, ...]
    q99: tuple[float, ...]
    q999: tuple[float, ...]
    max: tuple[float, ...]

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray | None = None) -> Statistics:
        """Over the rows of float32 `[N, columns]` that are true in `[N]`: exact, in parallel and in fixed memory."""
        return cls.streamed([partial(column_pieces, values, rows, column) for column in range(values.shape[1])])

    @classmethod
    def streamed(cls, columns: Sequence[Callable[[], Iterator[np.ndarray]]]) -> Statistics:
        """Each column is a function that gives its float32 values in pieces, and is called twice."""
        summary = partial(streaming.summarize, quantiles=list(_QUANTILES.values()))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
            table = np.reshape(list(pool.map(summary, columns)), (-1, len(cls.model_fields)))
        return cls.model_validate(dict(zip(["mean", "std", *_QUANTILES], table.T.tolist(), strict=True)))


class Normalizer(Record):
    """`(x - offset) / scale` for each column. A scale of 0 marks a constant, which always decodes to itself."""

    offset: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def fit(
        cls,
        statistics: Statistics,
        method: Method,
        grippers: np.ndarray,
        opening: tuple[float, float] = OPENING,
        discrete: np.ndarray | bool = False,
    ) -> Normalizer:
        """Columns where `grippers` `[columns]` is true have the offset and scale `opening` in every dataset.

        Those that are `discrete` run from -1 to 1 by any method.
        """
        s = {name: np.array(values) for name, values in statistics}

        def spanning(low: np.ndarray, high: np.ndarray) -> np.ndarray:
            return np.stack([(high + low) / 2, (high - low) / 2])

        whole = spanning(s["min"], s["max"])
        chosen = {
            "z-score": np.stack([s["mean"], s["std"]]),
            "quantile": spanning(s["q01"], s["q99"]),
            "min-max": whole,
        }
        # A column that seldom moves has a tiny spread, which would put all of its real motion out of range.
        offset, scale = np.where((s["q01"] == s["q99"]) | discrete, whole, chosen[method])
        scale = np.maximum(scale, np.maximum(s["q999"] - offset, offset - s["q001"]) / ACTION_RANGE)
        fixed = grippers & (scale > 0)
        return cls(
            offset=np.where(fixed, opening[0], offset).tolist(), scale=np.where(fixed, opening[1], scale).tolist()
        )

    def encode(self, values: np.ndarray) -> np.ndarray:
        """`[..., columns]` to float32 of the same shape."""
        scale = np.array(self.scale)
        return ((values - np.array(self.offset)) / np.where(scale > 0, scale, np.inf)).astype(np.float32)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """`[..., columns]` to float64 of the same shape."""
        return values * np.array(self.scale) + np.array(self.offset)
