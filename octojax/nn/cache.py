"""The keys and values that a decoder keeps, so that it can go on one token at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

Memory = tuple[jax.Array, jax.Array]
"""One layer's keys and values `[B, N, heads, size]`."""


class Cache(NamedTuple):
    layers: list[Memory]
    valid: jax.Array  # [B, N]
    filled: jax.Array
    """Where the next token goes."""

    @classmethod
    def of(cls, layers: list[Memory], valid: jax.Array, room: int) -> Cache:
        """With `room` for more tokens."""
        padded = jax.tree.map(lambda y: jnp.pad(y, [(0, 0), (0, room), (0, 0), (0, 0)]), layers)
        return cls(padded, jnp.pad(valid, [(0, 0), (0, room)]), jnp.array(valid.shape[1]))

    def written(self, layer: int, new: Memory) -> Memory:
        """A layer's memory with that of the next token."""
        return jax.tree.map(
            lambda a, b: jax.lax.dynamic_update_index_in_dim(a, b, self.filled, 1), self.layers[layer], new
        )
