"""The exact mean, deviation and quantiles of more numbers than fit in memory, in two passes."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

_BINS = 1 << 16
_SIGN = np.uint32(1 << 31)


def _keys(values: np.ndarray) -> np.ndarray:
    """Unsigned integers that sort as the float32 `values` do."""
    bits = values.astype(np.float32).view(np.uint32)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def summarize(pieces: Callable[[], Iterator[np.ndarray]], quantiles: Sequence[float]) -> list[float]:
    """The mean, the deviation and then the quantiles, as float64 NumPy would give them for float32 data.

    The first pass counts the keys' top 16 bits, which places each wanted rank in a bin. The second counts the
    bottom 16 bits within those bins.
    """
    total, coarse = 0.0, np.zeros(_BINS, np.int64)
    for piece in pieces():
        total += piece.sum(dtype=np.float64)
        coarse += np.bincount(_keys(piece) >> 16, minlength=_BINS)
    count = coarse.sum()
    mean, places = total / count, np.multiply(quantiles, count - 1)
    ranks = np.concatenate([np.floor(places), np.ceil(places)]).astype(int)
    bins = np.searchsorted(below := np.cumsum(coarse), ranks, side="right")

    squares, fine = 0.0, {top: np.zeros(_BINS, np.int64) for top in bins.tolist()}
    for piece in pieces():
        squares += np.square(piece.astype(np.float64) - mean).sum()
        tops, bottoms = (keys := _keys(piece)) >> 16, keys & (_BINS - 1)
        for top, counts in fine.items():
            found = np.bincount(bottoms[tops == top])
            counts[: len(found)] += found

    within = ranks - (below - coarse)[bins]
    ends = [np.searchsorted(np.cumsum(fine[top]), rank, side="right") for top, rank in zip(bins, within, strict=True)]
    keys = (bins << 16 | ends).astype(np.uint32)
    low, high = np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float32).astype(np.float64).reshape(2, -1)
    if low[0] == high[-1] and (quantiles[0], quantiles[-1]) == (0, 1):  # rounding must not give a constant a spread
        mean, squares = low[0], 0.0
    return [mean, (squares / count) ** 0.5, *(low + (high - low) * (places % 1))]
