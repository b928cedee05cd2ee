"""Turns the byte ranges of many frames into few reads."""

import numpy as np

_FRAMING = 16
"""Frames this close are neighbours in a record."""
_MAX_GAP = 256 << 10
"""A request costs about as much as fetching this many bytes."""
_MAX_WASTE = 0.5
"""Bytes fetched to save requests, as a share of the bytes wanted."""


def coalesce(files: np.ndarray, starts: np.ndarray, ends: np.ndarray, remote: bool) -> tuple[np.ndarray, np.ndarray]:
    """Reads `[R, 3]` as file, start and end that cover the ranges `[n]`, and the read `[n]` that holds each range.

    Ranges may repeat but not overlap. A `remote` read also spans gaps, the smallest first, within a budget.
    """
    if not len(files):
        return np.empty((0, 3), np.int64), np.empty(0, np.int64)
    order = np.lexsort((ends, starts, files))
    files, starts, ends = files[order], starts[order], ends[order]
    gaps = np.where(files[1:] == files[:-1], starts[1:] - ends[:-1], np.iinfo(np.int64).max)
    joined = gaps <= _FRAMING
    if remote:
        wanted = (ends - starts)[np.append(True, gaps >= 0)].sum()
        small = np.flatnonzero(~joined & (gaps <= _MAX_GAP))
        small = small[np.argsort(gaps[small], kind="stable")]
        joined[small[np.cumsum(gaps[small]) <= _MAX_WASTE * wanted]] = True
    first, last = np.append(True, ~joined), np.append(~joined, True)
    owners = np.empty(len(order), np.int64)
    owners[order] = np.cumsum(first) - 1
    return np.column_stack([files[first], starts[first], ends[last]]), owners
