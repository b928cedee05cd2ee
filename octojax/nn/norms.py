"""Normalization layers with PyTorch's constants."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx

_EPSILON = 1e-5
LayerNorm = partial(nnx.LayerNorm, epsilon=_EPSILON)


class GroupNorm(nnx.Module):
    """Sums over positions before it sums over a group's channels, which a CPU does several times faster than Flax's."""

    def __init__(self, channels: int, groups: int) -> None:
        self.scale, self.bias, self.groups = nnx.Param(jnp.ones(channels)), nnx.Param(jnp.zeros(channels)), groups

    def __call__(self, inputs: jax.Array) -> jax.Array:
        """`[N, ..., channels]` to the same shape and type."""
        x = inputs.reshape(len(inputs), -1, inputs.shape[-1]).astype(jnp.float32)

        def mean(values: jax.Array) -> jax.Array:
            by_group = values.mean(1).reshape(len(x), 1, self.groups, -1)
            return by_group.mean(-1).repeat(by_group.shape[-1], axis=-1)

        x -= mean(x)
        x = x * (self.scale[...] * jax.lax.rsqrt(mean(x * x) + _EPSILON)) + self.bias[...]
        return x.reshape(inputs.shape).astype(inputs.dtype)
