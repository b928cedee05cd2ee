"""A shallow convolutional stem that turns an image into tokens (Xiao et al., 2021)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike


class Stage(nnx.Module):
    """A weight-standardized 3x3 convolution of stride 2, GroupNorm, optional FiLM (Perez et al., 2018) and ReLU."""

    def __init__(self, inputs: int, outputs: int, groups: int, condition: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.dtype = dtype
        self.kernel = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (3, 3, inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.norm = nnx.GroupNorm(outputs, num_groups=groups, dtype=dtype, rngs=rngs)
        self.film = nnx.Linear(condition, 2 * outputs, dtype=dtype, rngs=rngs) if condition else None

    def __call__(self, x: jax.Array, condition: jax.Array | None) -> jax.Array:
        kernel = self.kernel[...] - self.kernel[...].mean((0, 1, 2))
        kernel = (kernel / (kernel.std((0, 1, 2)) + 1e-5)).astype(self.dtype)
        x = jax.lax.conv_general_dilated(
            x.astype(self.dtype), kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        x = self.norm(x + self.bias[...].astype(self.dtype))
        if self.film is not None and condition is not None:
            scale, shift = jnp.split(self.film(condition)[:, None, None], 2, axis=-1)
            x = x * (1 + scale) + shift
        return nnx.relu(x)


class Stem(nnx.Module):
    """`condition` is the width of the vector that modulates each stage, or 0 for none."""

    def __init__(
        self, channels: int, features: Sequence[int], outputs: int, groups: int, condition: int, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        sizes = zip([channels, *features], features, strict=False)
        self.stages = nnx.List([Stage(a, b, groups, condition, dtype=dtype, rngs=rngs) for a, b in sizes])
        self.embedding = nnx.Linear(features[-1], outputs, dtype=dtype, rngs=rngs)

    def __call__(self, x: jax.Array, condition: jax.Array | None = None) -> jax.Array:
        """`[N, height, width, channels]` to `[N, tokens, outputs]`; each stage halves the height and width."""
        for stage in self.stages:
            x = stage(x, condition)
        return self.embedding(x.reshape(len(x), -1, x.shape[-1]))
