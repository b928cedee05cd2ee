"""Batches as a pure function of the data, the mixture, the seed and the step, built ahead in parallel."""

import math
import os
import signal
import sys
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from octojax.data import order
from octojax.data.frame_cache import with_cached_frames
from octojax.data.mixture import Mixture
from octojax.data.sampler import Draw, Sampler
from octojax.data.source import Places
from octojax.data.spans import Frames, Request, SpanCache
from octojax.data.windows import WindowBuilder
from octojax.errors import CorruptRecordError, OctojaxError
from octojax.types import Batch

_MAX_THREADS = 8

Spans = Sequence[Future[Frames]] | None


class Loader:
    """`loader[step]` is that step's batch, or just `rows` of it. A sample that is skipped leaves its row blank."""

    def __init__(
        self, mixture: Mixture, batch_size: int, seed: int, *, augment: bool = True, rows: Sequence[int] | None = None
    ) -> None:
        self.mixture, self.batch_size, self._seed, self._augment = mixture, batch_size, seed, augment
        self._rows = range(batch_size) if rows is None else rows
        self._cached = with_cached_frames(mixture)
        self._builders = [WindowBuilder(self._cached, number, seed, augment) for number in range(len(mixture.sources))]
        self._sampler, config = Sampler(mixture, batch_size, seed), mixture.config
        self._threads = config.threads or min(_MAX_THREADS, max(1, (os.cpu_count() or 1) // max(1, config.processes)))

        # The open spans, the next ones, and those that a slow thread is still on.
        openings = self._sampler.open + 1 + math.ceil(self._threads / mixture.span)
        self._cache, self.cache_bytes = SpanCache(openings), 0.0
        if mixture.span > 1:
            sizes = [builder.span_bytes(mixture.span) for builder in self._builders]
            self.cache_bytes = openings * len(self._rows) * max(np.dot(stage.shares, sizes) for stage in mixture.stages)
        if self.cache_bytes > config.span_cache_gb * 1e9:
            raise OctojaxError(
                f"Spans of {mixture.span} steps need about {self.cache_bytes / 1e9:.3g} GB of memory, and "
                f"data.span_cache_gb is {config.span_cache_gb:g}. Raise it, lower data.span, or shrink the frames with "
                "octojax data convert."
            )

    def __len__(self) -> int:
        return sys.maxsize // self.batch_size

    def __getitem__(self, step: int) -> Batch:
        turn, spans = self._sampler.turn(step), None
        if self.mixture.span > 1:
            soon = range(max(0, turn.newest + 1 - self._sampler.open), turn.newest + 2)
            spans = self._cache.get(turn.opening, soon, self._requests)
        draws = self._sampler.draws(turn.opening, np.array(self._rows), np.array([turn.visit]))
        return build_batch(self.mixture, self._builders, len(self._rows), list(draws), spans)

    def _requests(self, opening: int) -> list[Request]:
        requests: dict[int, Request] = {}
        size = self.mixture.span
        for draw in self._sampler.draws(opening, np.array(self._rows), np.arange(size)):
            wanted = self._builders[draw.source].frames_used(draw.places, draw.numbers, size)
            dataset = self._cached.sources[draw.source].dataset
            requests |= {row: (dataset, steps) for row, steps in zip(draw.rows[::size].tolist(), wanted, strict=True)}
        return [requests[row] for row in range(len(self._rows))]

    def stream(self, start: int = 0, stop: int | None = None) -> Generator[Batch]:
        """The batches of consecutive steps. Closing the generator ends its workers."""
        import grain

        # Worker processes take turns at whole batches, unless that would have each of them fetch every span.
        workers, parts = min(self.mixture.config.processes, len(self._rows)), [self]
        if workers > 1 and self.mixture.span > 1:
            shares = (
                self._rows[len(self._rows) * n // workers : len(self._rows) * (n + 1) // workers]
                for n in range(workers)
            )
            parts = [Loader(self.mixture, self.batch_size, self._seed, augment=self._augment, rows=r) for r in shares]
        source = grain.MapDataset.source(_Parts(parts, range(start, len(self) if stop is None else stop)))
        options = grain.ReadOptions(num_threads=self._threads, prefetch_buffer_size=self._threads + 1)
        processes = grain.MultiprocessingOptions(num_workers=workers)
        iterator = iter(source.to_iter_dataset(options).mp_prefetch(processes, _outlast_sigterm if workers else None))
        try:
            for pieces in zip(*[iterator] * len(parts), strict=True):
                yield _concatenate(pieces) if len(parts) > 1 else pieces[0]
        finally:
            self._cache.clear()
            iterator.close()


def _outlast_sigterm(worker: int, workers: int) -> None:
    """A scheduler signals every process of a job, and the trainer needs a batch or two more before it can save."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


class _Parts:
    """The rows of each loader in turn, step after step."""

    def __init__(self, loaders: list[Loader], steps: range) -> None:
        self._loaders, self._steps = loaders, steps

    def __len__(self) -> int:
        return len(self._steps) * len(self._loaders)

    def __getitem__(self, position: int) -> Batch:
        step, part = divmod(position, len(self._loaders))
        return self._loaders[part][self._steps[step]]


def _concatenate(trees: Sequence[Any]) -> Any:
    if isinstance(first := trees[0], dict):
        return {name: _concatenate([tree[name] for tree in trees]) for name in first}
    if isinstance(first, tuple):
        return type(first)(*map(_concatenate, zip(*trees, strict=True)))
    return None if first is None else np.concatenate(trees)


def build_batch(mixture: Mixture, builders: Any, size: int, draws: list[Draw], spans: Spans = None) -> Batch:
    def fill(chosen: list[Draw]) -> Batch:
        batch = mixture.layout.blank(size)
        for source, rows, places, numbers in chosen:
            held = [spans[row].result() for row in rows] if spans else None
            builders[source].fill(batch, rows, places, numbers, held)
        return batch

    def intact(draw: Draw) -> bool:
        try:
            fill([draw])
        except CorruptRecordError:
            return False
        return True

    try:
        return fill(draws)
    except CorruptRecordError:
        if not mixture.config.skip_corrupt:
            raise
    singles = [
        Draw(source, rows[[i]], Places(*(column[[i]] for column in places)), numbers[[i]])
        for source, rows, places, numbers in draws
        for i in range(len(rows))
    ]
    batch = fill(list(filter(intact, singles)))
    for draw in draws:
        batch.source[draw.rows] = draw.source
    return batch


def validation_batches(
    mixture: Mixture, number: int, frames: int, batch_size: int, rows: Sequence[int] | None = None
) -> Iterator[Batch]:
    """Up to `frames` held-out frames of one source, the same whatever the seed and span. Spare rows stay blank."""
    split, wanted = mixture.sources[number].validation, np.arange(batch_size) if rows is None else np.array(rows)
    builder = WindowBuilder(with_cached_frames(mixture), number, seed=0, augment=False)
    for start in range(0, count := min(frames, len(split)), batch_size):
        draws = start + wanted[start + wanted < count]
        chance = order.uniform(order.stream_key("validation goal"), draws, 1)[:, 0]
        places = split.places(order.shuffle(order.stream_key("validation"), draws, len(split)), chance=chance)
        yield build_batch(mixture, {number: builder}, len(wanted), [Draw(number, np.arange(len(draws)), places, draws)])
