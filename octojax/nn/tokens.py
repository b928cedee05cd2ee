"""Token sequences, and the one rule that decides what each token may see."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

SHARED = 0
"""The branch that every token can see."""


class Tokens(NamedTuple):
    """N tokens in order of their blocks.

    A query sees the valid keys whose block is no later than its own, and whose branch is shared or its own.
    `block` and `branch` are NumPy arrays, known at compile time, so that hidden parts are never computed.
    """

    embeddings: jax.Array  # [B, N, width]
    valid: jax.Array  # [B, N]
    block: np.ndarray  # [N]
    branch: np.ndarray  # [N]

    @classmethod
    def group(cls, embeddings: jax.Array, valid: jax.Array, block: int, branch: int = SHARED) -> Tokens:
        """Tokens of one block and branch. `valid` broadcasts to `[B, N]`."""
        count = embeddings.shape[1]
        valid = jnp.broadcast_to(valid, embeddings.shape[:2])
        return cls(embeddings, valid, np.full(count, block), np.full(count, branch))

    @classmethod
    def join(cls, groups: Sequence[Tokens]) -> Tokens:
        embeddings, valid, block, branch = zip(*groups, strict=True)
        return cls(jnp.concatenate(embeddings, 1), jnp.concatenate(valid, 1), np.hstack(block), np.hstack(branch))

    def visibility(self) -> np.ndarray:
        """`[N, N]`: whether each query may see each key, validity aside."""
        in_time = self.block[None, :] <= self.block[:, None]
        return in_time & ((self.branch == SHARED)[None, :] | (self.branch[None, :] == self.branch[:, None]))
