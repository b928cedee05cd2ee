"""Which place in which source fills each row at each step. Pure arithmetic: there is no state to save.

A source's training steps are cut into spans of S consecutive steps, and each epoch visits the spans in a new order.
A span belongs to one row of the global batch, so only that row's host needs it. Every row opens its n-th span at the
same step, and takes turns among the K that it has open, so that consecutive batches come from different episodes.
With S = 1 all of this reduces to a full shuffle.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from octojax.data import order
from octojax.data.mixture import Mixture
from octojax.data.source import Places


class Turn(NamedTuple):
    opening: int
    """Each row takes a sample from the span that it opened at this count."""
    visit: int
    """How many samples that span has given before."""
    newest: int
    """The latest opening so far."""


class Draw(NamedTuple):
    """The samples that one source gives."""

    source: int
    rows: np.ndarray  # [N] positions among the rows that were asked for
    places: Places
    numbers: np.ndarray  # [N] each sample's position in the source's own stream


class Sampler:
    def __init__(self, mixture: Mixture, batch_size: int, seed: int) -> None:
        self.span, self._mixture, self._batch_size, self._seed = mixture.span, mixture, batch_size, seed
        wanted = math.ceil(mixture.config.open_spans / batch_size)
        self.open = max(k for k in range(1, min(wanted, self.span) + 1) if self.span % k == 0)
        # A round runs from one opening to the next, and takes S / K samples from each open span. The first are short.
        self._early_rounds = [self.span // self.open * n * (n + 1) // 2 for n in range(self.open)]

        self._stage_openings = [self.turn(stage.start - 1).newest + 1 if stage.start else 0 for stage in mixture.stages]
        self._stage_draws = [np.zeros(len(mixture.sources), np.int64)]
        for stage, (start, end) in zip(mixture.stages, itertools.pairwise(self._stage_openings), strict=False):
            self._stage_draws.append(self._stage_draws[-1] + order.counts((end - start) * batch_size, stage.shares))

    def turn(self, step: int) -> Turn:
        newest = bisect.bisect_right(self._early_rounds, step) - 1
        later, within = divmod(step - self._early_rounds[newest], self.span)
        lap, age = divmod(within, newest + 1)
        return Turn(newest + later - age, age * self.span // self.open + lap, newest + later)

    def draws(self, opening: int, rows: np.ndarray, visits: np.ndarray) -> Iterator[Draw]:
        """The samples at these `visits` `[V]` to the spans of these `rows` `[R]` of the global batch, row by row."""
        stage = bisect.bisect_right(self._stage_openings, opening) - 1
        positions = (opening - self._stage_openings[stage]) * self._batch_size + rows
        sources, spans = order.interleave(positions, self._mixture.stages[stage].shares)
        for source in np.unique(sources).tolist():
            chosen = np.flatnonzero(sources == source)
            numbers = ((self._stage_draws[stage][source] + spans[chosen])[:, None] * self.span + visits).ravel()
            yield Draw(source, np.repeat(chosen, len(visits)), self._places(source, numbers), numbers)

    def _places(self, number: int, samples: np.ndarray) -> Places:
        source, size, spans = self._mixture.sources[number], self.span, samples // self.span

        def key(purpose: str) -> int:
            return order.stream_key(self._seed, source.name, purpose)

        steps, per_epoch = len(source.train), math.ceil(len(source.train) / size)
        numbers, within = order.shuffle(key("order"), spans, per_epoch) * size, np.zeros_like(samples)
        if size > 1:
            # Each epoch cuts the ring of steps at a new place. Its last span wraps, and repeats fewer than S steps.
            cut = (order.uniform(key("cut"), spans // per_epoch, 1)[:, 0] * steps).astype(int)
            within = order.shuffle(key("span"), samples, size)
            numbers = (numbers + cut + within) % steps
        return source.train.places(numbers, size - 1 - within, order.uniform(key("goal"), spans, 1)[:, 0])
