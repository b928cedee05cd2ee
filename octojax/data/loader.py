"""Batches as a pure function of the data, the mixture, the seed and the step, built ahead in parallel."""

import os
import sys
from collections.abc import Generator, Iterator

import numpy as np

from octojax.data import order
from octojax.data.mixture import Mixture
from octojax.data.windows import WindowBuilder
from octojax.types import Batch

_MAX_THREADS = 8


class Loader:
    """`loader[step]` is that step's batch, or just `rows` of it."""

    def __init__(
        self, mixture: Mixture, batch_size: int, seed: int, *, augment: bool = True, rows: range | None = None
    ) -> None:
        self.mixture, self.batch_size = mixture, batch_size
        self._rows = np.arange(batch_size) if rows is None else np.array(rows)
        self._builders = [WindowBuilder(mixture, number, seed, augment) for number in range(len(mixture.sources))]
        self._keys = [order.stream_key(seed, name, "order") for name in mixture.names]

    def __len__(self) -> int:
        return sys.maxsize // self.batch_size

    def __getitem__(self, step: int) -> Batch:
        batch = self.mixture.layout.blank(len(self._rows))
        sources, draws = order.interleave(step * self.batch_size + self._rows, self.mixture.shares)
        for number in np.unique(sources):
            rows, split = np.flatnonzero(sources == number), self.mixture.sources[number].train
            places = split.places(order.shuffle(self._keys[number], draws[rows], len(split)))
            self._builders[number].fill(batch, rows, places, draws[rows])
        return batch

    def stream(self, start: int = 0, stop: int | None = None) -> Generator[Batch, None, None]:
        """The batches of consecutive steps. Closing the generator ends its workers."""
        import grain

        config = self.mixture.config
        threads = config.threads or min(_MAX_THREADS, max(1, (os.cpu_count() or 1) // max(1, config.processes)))
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads + 1)
        batches = grain.MapDataset.source(self)[start:stop].to_iter_dataset(options)
        iterator = iter(batches.mp_prefetch(grain.MultiprocessingOptions(num_workers=config.processes)))
        try:
            yield from iterator
        finally:
            iterator.close()


def validation_batches(mixture: Mixture, number: int, frames: int, batch_size: int) -> Iterator[Batch]:
    """Up to `frames` held-out frames of one source, the same whatever the run's seed. Spare rows stay blank."""
    split, builder = mixture.sources[number].validation, WindowBuilder(mixture, number, seed=0, augment=False)
    for start in range(0, count := min(frames, len(split)), batch_size):
        batch, draws = mixture.layout.blank(batch_size), np.arange(start, min(start + batch_size, count))
        builder.fill(
            batch, draws - start, split.places(order.shuffle(order.stream_key("validation"), draws, len(split))), draws
        )
        yield batch
