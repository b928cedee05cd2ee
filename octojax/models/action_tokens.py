"""Chunks as tokens of a language model. Each token stands for a run of values, and a chunk has a known number."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from octojax.codecs.fast import FastCodec, cosines
from octojax.nn.generation import NOTHING, greedy
from octojax.nn.llama import LanguageModel
from octojax.nn.tokens import Tokens
from octojax.types import Batch, Layout


def packed(values: jax.Array, mask: jax.Array, length: int) -> jax.Array:
    """`[B, N]` to `[B, length]`: the values in `mask` from the start on, and then `NOTHING`."""
    order = jnp.argsort(~mask, axis=1, stable=True)[:, :length]
    return jnp.take_along_axis(jnp.where(mask, values, NOTHING), order, axis=1)


class ActionTokens:
    """Token `k` has the id `end - 1 - k`. A chunk's values run through the robot's columns, row after row."""

    kind: str

    def __init__(self, layout: Layout, pieces: Sequence[Sequence[float]], end: int) -> None:
        assert layout.template
        self._horizon, self._most = layout.horizon, layout.horizon * layout.template.action_length
        self.ids = range(end - len(pieces), end)
        self._lengths = np.array([len(piece) for piece in pieces], np.int32)
        self._pieces = np.array([[*piece, *[0] * (self._lengths.max() - len(piece))] for piece in pieces], np.float32)

    def numbers(self, batch: Batch) -> jax.Array:
        """The `k` of each token `[B, n]` of the latest chunk, and then `NOTHING`."""
        raise NotImplementedError

    def targets(self, batch: Batch) -> jax.Array:
        return jnp.where((numbers := self.numbers(batch)) < 0, NOTHING, self.ids[-1] - numbers)

    def _chunks(self, values: jax.Array) -> jax.Array:
        return values

    def decode(self, decoder: LanguageModel, prompt: Tokens, mask: jax.Array) -> jax.Array:
        """The likeliest chunks `[B, H, A]`, for the columns in `mask` `[B, A]`.

        A token may be chosen only if its values fit, so a row ends with exactly one chunk, or else is not numbers.
        """
        if not self._most:
            return jnp.zeros((len(mask), self._horizon, mask.shape[1]))
        wanted, vocabulary = self._horizon * mask.sum(1), decoder.words.num_embeddings
        by_id = jnp.pad(self._lengths[::-1], (self.ids.start, vocabulary - self.ids.stop))

        def lengths(ids: jax.Array) -> jax.Array:
            return jnp.where(ids < 0, 0, by_id[ids])

        def allowed(ids: jax.Array) -> jax.Array:
            return (by_id > 0) & (by_id <= (wanted - lengths(ids).sum(1))[:, None])

        ids = greedy(decoder, prompt, self._most, allowed=allowed, among=self.ids)
        ends = lengths(ids).cumsum(1)
        places = np.arange(self._horizon)[:, None] * mask.sum(1)[:, None, None] + mask.cumsum(1)[:, None] - 1
        token = jnp.minimum((ends[:, None, None] <= places[..., None]).sum(-1), self._most - 1)
        chosen, starts = (x[np.arange(len(mask))[:, None, None], token] for x in (ids, ends - lengths(ids)))
        values = jnp.where(mask[:, None], jnp.asarray(self._pieces)[self.ids[-1] - chosen, places - starts], 0)
        return jnp.where((ends[:, -1] == wanted)[:, None, None], self._chunks(values), jnp.nan)


class BinTokens(ActionTokens):
    """OpenVLA's: a token for each edge, so that the last two come back as the same value."""

    kind = "bin"

    def __init__(self, layout: Layout, bins: int, end: int) -> None:
        edges, self._bins = np.linspace(-1, 1, bins), bins
        middles = (edges[:-1] + edges[1:]) / 2
        super().__init__(layout, [[x] for x in (*middles, middles[-1])], end)

    def numbers(self, batch: Batch) -> jax.Array:
        actions, mask = (x[:, -1].reshape(len(x), -1) for x in (batch.actions, batch.action_mask))
        edges = jnp.floor((jnp.clip(jnp.where(mask, actions, 0), -1, 1) + 1) * ((self._bins - 1) / 2))
        return packed(edges.astype(jnp.int32), mask, self._most)


class FastTokens(ActionTokens):
    kind = "fast"

    def __init__(self, layout: Layout, end: int) -> None:
        assert layout.fast
        super().__init__(layout, FastCodec(layout.fast).pieces, end)

    def numbers(self, batch: Batch) -> jax.Array:
        return batch.action_tokens - 1

    def _chunks(self, values: jax.Array) -> jax.Array:
        return jnp.einsum("fh,bfa->bha", cosines(self._horizon).astype("f"), values, precision="highest")
