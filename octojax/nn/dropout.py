"""Dropout in which each row's pattern follows from that row's key alone."""

import jax
import jax.numpy as jnp
import numpy as np


class Dropout:
    """Each call draws a new pattern. Without `keys` `[B]` nothing is dropped, as in validation and inference."""

    def __init__(self, rate: float, keys: jax.Array | None) -> None:
        self.rate, self.keys = rate, keys if rate else None

    def __call__(self, x: jax.Array) -> jax.Array:
        """`[B, ...]` to the same shape."""
        if self.keys is None:
            return x
        # The low numbers are left to `heads.base`, which draws a model's noise from the same keys.
        self.keys, keys = (jax.vmap(jax.random.fold_in, (0, None))(self.keys, (1 << 30) + n) for n in range(2))
        bits = jax.vmap(_bits, (0, None))(keys, x[0].size).reshape(x.shape)
        return jnp.where(bits >= np.uint32(self.rate * 2**32), x / (1 - self.rate), 0)


def _bits(key: jax.Array, count: int) -> jax.Array:
    """A keyed hash of each place, with Wellons's lowbias32 constants. JAX's own bits take a CPU ten times as long."""
    start, salt = jax.random.bits(key, (2,))
    x = start + jnp.arange(count, dtype=jnp.uint32)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15 ^ salt) * np.uint32(0x846CA68B)
    return x ^ x >> 16
