"""The keys and values that a decoder keeps, so that it can go on one token at a time."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

Memory = tuple[jax.Array, jax.Array]
"""One layer's keys and values `[B, N, heads, size]`."""


def _swapped[Arrays](memories: Arrays) -> Arrays:
    return jax.tree.map(lambda y: y.swapaxes(1, 2), memories)


class Cache(NamedTuple):
    by_head: list[tuple[jax.Array, jax.Array]]
    """`[B, heads, N, size]`, as attention reads them, or else it would copy them all for every token."""
    valid: jax.Array  # [B, N]
    filled: jax.Array
    """Where the next token goes."""

    @classmethod
    def of(cls, layers: list[Memory], valid: jax.Array, room: int) -> Cache:
        """With `room` for more tokens."""
        padded = jax.tree.map(lambda y: jnp.pad(y, [(0, 0), (0, 0), (0, room), (0, 0)]), _swapped(layers))
        return cls(padded, jnp.pad(valid, [(0, 0), (0, room)]), jnp.array(valid.shape[1]))

    @property
    def layers(self) -> list[Memory]:
        return _swapped(self.by_head)

    def written(self, layer: int, new: Memory) -> Memory:
        """A layer's memory with that of the next token."""
        write = partial(jax.lax.dynamic_update_index_in_dim, index=self.filled, axis=2)
        # Without the barrier a CPU writes once for attention and once for the next token, each time into a copy.
        return _swapped(jax.lax.optimization_barrier(jax.tree.map(write, self.by_head[layer], _swapped(new))))

    def after(self, layers: list[Memory], valid: jax.Array) -> Cache:
        """Once the next token is `written` in each of the `layers`."""
        return Cache(_swapped(layers), valid, self.filled + 1)
