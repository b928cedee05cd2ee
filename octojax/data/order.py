"""Which step of which source fills each row of each batch. Pure arithmetic: there is no state to save.

Changing anything here changes every run's batches, so it is written out and not left to a library's generator.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

_ROUNDS = 8
_SHARE_BITS = 30


def _mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, on uint64."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def _hash(key: int | np.ndarray, counter: np.ndarray) -> np.ndarray:
    return _mix(key + (counter.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15)


def stream_key(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little")


def uniform(key: int, draws: np.ndarray, count: int) -> np.ndarray:
    """`[N, count]` independent numbers in [0, 1) for each of the draws `[N]`."""
    return (_hash(_hash(key, draws)[:, None], np.arange(count)) >> 11) * 2.0**-53


def shuffle(key: int, draws: np.ndarray, size: int) -> np.ndarray:
    """The item `[N]` at each position `[N]` of an endless stream that visits `range(size)` once in each epoch.

    Each epoch has its own Feistel permutation of the next power of four. Values past the end go round again.
    """
    epochs, items = np.divmod(draws, size)
    keys = _hash(_hash(key, epochs), np.arange(_ROUNDS)[:, None])
    half = ((size - 1).bit_length() + 1) // 2
    low_bits = (1 << half) - 1
    items, pending = items.astype(np.uint64), np.arange(len(items))
    while len(pending):
        left, right = items[pending] >> half, items[pending] & low_bits
        for round_keys in keys[:, pending]:
            left, right = right, left ^ (_mix(round_keys + right) & low_bits)
        items[pending] = left << half | right
        pending = pending[items[pending] >= size]
    return items.astype(np.int64)


def _to_first_half(n: Any, shares: Sequence[float]) -> Any:
    """How many of the stream's first `n` positions go to the first half of the sources."""
    part = round(sum(shares[: len(shares) // 2]) / sum(shares) * 2**_SHARE_BITS)
    high, low = divmod(n, 2**_SHARE_BITS)  # in two pieces, so that the product fits 64 bits
    return high * part + ((low * part + 2 ** (_SHARE_BITS - 1)) >> _SHARE_BITS)


def counts(length: int, shares: Sequence[float]) -> list[int]:
    """How many of the first `length` positions `interleave` gives to each source."""
    if len(shares) == 1 or not length:
        return [length] * len(shares)
    middle, first = len(shares) // 2, _to_first_half(length, shares)
    return counts(first, shares[:middle]) + counts(length - first, shares[middle:])


def interleave(positions: np.ndarray, shares: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """For each position `[N]` in the mixed stream: its source `[N]`, and its position `[N]` in that source's stream.

    The sources are halved again and again, and each half gets its rounded part of every prefix of the stream. So
    a source's count is always within half a sample per halving of its exact share, however small that is.
    """
    sources, draws = np.zeros(len(positions), np.int32), positions.astype(np.int64)
    if len(shares) == 1 or not len(positions):
        return sources, draws
    middle, before = len(shares) // 2, _to_first_half(draws, shares)
    first = _to_first_half(draws + 1, shares) > before
    sources[first], draws[first] = interleave(before[first], shares[:middle])
    sources[~first], draws[~first] = interleave((draws - before)[~first], shares[middle:])
    sources[~first] += middle
    return sources, draws
