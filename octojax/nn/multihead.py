"""Multi-head attention between two sequences, and the feed-forward block that follows it."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.nn.attention import attention
from octojax.nn.dropout import Dropout
from octojax.nn.products import Dense

_XAVIER = nnx.initializers.xavier_uniform()


class MultiHead(nnx.Module):
    """Each head has `size` features, by default an equal part of the width."""

    def __init__(self, width: int, heads: int, size: int | None = None, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        linear, inner = partial(Dense, kernel_init=_XAVIER, dtype=dtype, rngs=rngs), heads * size if size else width
        self.heads = heads
        self.query, self.key, self.value = (linear(width, inner) for _ in range(3))
        self.out = linear(inner, width)

    def __call__(
        self,
        queries: jax.Array,
        keys: jax.Array,
        values: jax.Array,
        valid: jax.Array,
        drop: Dropout,
        visible: np.ndarray | None = None,
    ) -> jax.Array:
        """`[B, Q, width]`, two of `[B, K, width]` and `[B, K]` to `[B, Q, width]`. `visible` is `[Q, K]`, or all."""

        def split(x: jax.Array) -> jax.Array:
            return sharding.constrain(x.reshape(*x.shape[:2], self.heads, -1), sharding.ROWS, None, sharding.TENSOR)

        query, key, value = split(self.query(queries)), split(self.key(keys)), split(self.value(values))
        visible = np.ones((query.shape[1], key.shape[1]), bool) if visible is None else visible
        mixed = attention(query * query.shape[-1] ** -0.5, key, value, visible, valid, drop=drop)
        return sharding.constrain(self.out(mixed.reshape(*mixed.shape[:2], -1)), sharding.ROWS)


class FeedForward(nnx.Module):
    def __init__(
        self, width: int, hidden: int, activation: Callable[[jax.Array], jax.Array], *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        linear = partial(Dense, kernel_init=_XAVIER, dtype=dtype, rngs=rngs)
        self.up, self.down, self.activation = linear(width, hidden), linear(hidden, width), activation

    def __call__(self, x: jax.Array, drop: Dropout) -> jax.Array:
        """`[B, N, width]` to the same shape."""
        hidden = sharding.constrain(self.up(x), sharding.ROWS, None, sharding.TENSOR)
        return sharding.constrain(self.down(drop(self.activation(hidden))), sharding.ROWS)
