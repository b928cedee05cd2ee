"""Holds the encoded frames of the open spans, and fetches the next ones ahead of time."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from octojax.data.dataset import Dataset
from octojax.data.storage import CONNECTIONS

Frames = dict[tuple[str, int], bytes]
"""Encoded frames by field and stored step."""
Request = tuple[Dataset, dict[str, np.ndarray]]
"""The steps of each field that one span's samples use."""


def _fetch(dataset: Dataset, wanted: dict[str, np.ndarray]) -> Frames:
    found = dataset.gather(wanted) if wanted else {}
    return {(f, step): frame for f in found for step, frame in zip(wanted[f].tolist(), found[f], strict=True)}


class SpanCache:
    """The spans of at most `capacity` openings. A copy in another process starts empty."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._openings: dict[int, list[Future[Frames]]] = {}
        self._fetchers = ThreadPoolExecutor(CONNECTIONS // 2, "octojax-span")

    def __reduce__(self) -> tuple[Any, ...]:
        return SpanCache, (self._capacity,)

    def get(self, opening: int, soon: Iterable[int], plan: Callable[[int], list[Request]]) -> list[Future[Frames]]:
        """Each row's span of one opening. Also starts on the openings that are needed `soon`."""
        with self._lock:
            for number in (wanted := [opening, *soon]):
                if number not in self._openings:
                    self._openings[number] = [self._fetchers.submit(_fetch, *request) for request in plan(number)]
            spare = sorted(self._openings.keys() - wanted, key=lambda number: -abs(number - opening))
            for number in spare[: max(0, len(self._openings) - self._capacity)]:
                del self._openings[number]
            return self._openings[opening]

    def clear(self) -> None:
        with self._lock:
            while self._openings:
                for future in self._openings.popitem()[1]:
                    future.cancel()
