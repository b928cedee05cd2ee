"""Which episodes a run trained on and which it held out, in little enough space for every checkpoint to hold."""

import base64
import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field

from octojax.data import order
from octojax.data.cache import ColumnWriter, cached, digest
from octojax.data.config import Filter
from octojax.data.source import Source
from octojax.data.steps import episode_runs
from octojax.schema import Record

MOST_HELD_OUT = 1000
"""A ledger lists this many held-out episodes of each source: those with the lowest marks."""
_BYTES_EACH, _MOST_BYTES = 4, 1 << 19


def marks(source: Source) -> np.ndarray:
    """`[E]` uint64: a hash of each episode's stored actions. Checkpoints hold these, so it must never change.

    Unlike the dataset's own keys, it is the same in a copy whose images were resized or whose format was changed.
    """
    if source.is_text:
        return np.asarray(source.dataset.episode_keys)
    dataset, fields = source.dataset, sorted({part.field for part in source.spec.action.values()})

    def compute(out: ColumnWriter) -> dict[str, Any]:
        for episodes in episode_runs(dataset.starts):
            starts = dataset.starts[episodes.start : episodes.stop + 1]
            stored = [dataset.array(field)[starts[0] : starts[-1]] for field in fields]
            rows = np.hstack([x.reshape(len(x), math.prod(x.shape[1:])) for x in stored]).astype("<f4", order="C")
            edges = itertools.pairwise((starts - starts[0]).tolist())
            out.append(
                "marks",
                np.frombuffer(b"".join(hashlib.sha256(rows[a:b].tobytes()).digest()[:8] for a, b in edges), "<u8"),
            )
        return {}

    return np.asarray(cached("marks", digest(dataset.fingerprint, fields), compute)["marks"])


def _probes(episodes: np.ndarray, bits: int, count: int) -> Iterator[np.ndarray]:
    for probe in range(count):
        yield (order.uniform(order.stream_key("ledger", probe), episodes, 1)[:, 0] * bits).astype(int)


def _text(values: np.ndarray) -> str:
    return base64.b64encode(values.tobytes()).decode()


class Ledger(Record):
    trained: str
    """A Bloom filter of the training episodes' marks, in base64. It may take another for one, but misses none."""
    probes: int = Field(ge=1, le=32)
    held_out: str
    """Marks in base64."""
    filters: dict[str, Filter]
    """By the name of the source."""

    @classmethod
    def of(cls, sources: Sequence[Source]) -> Self:
        marked = [(marks(source), source) for source in sources]
        trained = np.unique(np.concatenate([each[source.train.episodes] for each, source in marked]))
        held_out = [np.setdiff1d(each[source.validation.episodes], trained)[:MOST_HELD_OUT] for each, source in marked]
        filters = {source.name: source.filter for source in sources}
        return cls.listing(trained, np.concatenate(held_out), filters)

    @classmethod
    def listing(cls, trained: np.ndarray, held_out: np.ndarray, filters: dict[str, Filter]) -> Self:
        """From the distinct marks `[n]` of each kind."""
        bits = np.zeros(8 * min(_BYTES_EACH * len(trained) + 128, _MOST_BYTES), bool)
        probes = int(np.clip(round(math.log(2) * len(bits) / len(trained)), 1, 22))
        for places in _probes(trained, len(bits), probes):
            bits[places] = True
        return cls(trained=_text(np.packbits(bits)), probes=probes, held_out=_text(held_out), filters=filters)

    @property
    def _bits(self) -> np.ndarray:
        return np.unpackbits(np.frombuffer(base64.b64decode(self.trained), np.uint8)).view(bool)

    @property
    def false_alarms(self) -> float:
        """The share of other episodes that are taken for training ones."""
        return float(self._bits.mean() ** self.probes)

    def lists(self, episodes: np.ndarray) -> np.ndarray:
        """`[E]`: whether each of these marks `[E]` is that of an episode that the run held out."""
        return np.isin(episodes, np.frombuffer(base64.b64decode(self.held_out), "<u8"))

    def may_have_trained_on(self, episodes: np.ndarray) -> np.ndarray:
        """`[E]`, from marks `[E]`. False is certain."""
        bits, found = self._bits, ~self.lists(episodes)
        for places in _probes(episodes, len(bits), self.probes):
            found &= bits[places]
        return found
