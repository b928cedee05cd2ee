"""Dropout in which each row's pattern follows from that row's key alone."""

import jax
import jax.numpy as jnp

_LEVELS = 1 << 16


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
        # Making random bits costs a CPU about as much as the layer does, so each word of them serves two values.
        words = jax.vmap(lambda key: jax.random.bits(key, ((x[0].size + 1) // 2,)))(keys)
        levels = jnp.concatenate([words % _LEVELS, words // _LEVELS], axis=1)[:, : x[0].size].reshape(x.shape)
        dropped = round(self.rate * _LEVELS)
        return jnp.where(levels >= dropped, x / (1 - dropped / _LEVELS), 0)
