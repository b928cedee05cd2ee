"""Diffusion Policy's U-Net: convolutions along time, each scaled and shifted by the observations (FiLM)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.heads.trajectory_config import UNetConfig
from octojax.nn.convolution import shifts
from octojax.nn.dropout import Dropout
from octojax.nn.norms import GroupNorm
from octojax.nn.products import Dense

_SMALL = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
"""PyTorch's default. FiLM multiplies by its raw output, so larger weights compound from block to block."""
_Linear = partial(Dense, kernel_init=_SMALL)


def level_features(level: jax.Array, width: int) -> jax.Array:
    """Noise levels `[...]` to sines and then cosines `[..., width]`, with periods from 2 pi to 10,000 times that."""
    angles = level[..., None] * np.logspace(0, -4, width // 2, dtype=np.float32)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)


def _windows(x: jax.Array, size: int, stride: int = 1) -> jax.Array:
    """`[B, L, C]` to `[B, L / stride, size * C]`, so that a linear layer is a convolution."""
    return jnp.concatenate(shifts(x, size, stride, axis=1), axis=-1)


class _Convolution(nnx.Module):
    def __init__(self, config: UNetConfig, inputs: int, outputs: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.window, self.norm = config.window, GroupNorm(outputs, config.groups)
        self.linear = _Linear(config.window * inputs, outputs, dtype=dtype, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return mish(self.norm(self.linear(_windows(x, self.window))))


class _Block(nnx.Module):
    def __init__(
        self, config: UNetConfig, condition: int, inputs: int, outputs: int, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        self.first, self.second = (_Convolution(config, n, outputs, dtype, rngs) for n in (inputs, outputs))
        self.modulation = _Linear(condition, 2 * outputs, dtype=dtype, rngs=rngs)
        self.shortcut = _Linear(inputs, outputs, dtype=dtype, rngs=rngs) if inputs != outputs else None

    def __call__(self, x: jax.Array, condition: jax.Array) -> jax.Array:
        scale, shift = jnp.split(self.modulation(condition)[:, None], 2, axis=-1)
        y = self.second(scale * self.first(x) + shift)
        return sharding.constrain(y + (self.shortcut(x) if self.shortcut else x), sharding.ROWS)


class _Doubling(nnx.Module):
    """A transposed convolution of size 4 and stride 2. Each input writes to two outputs and one more on each side."""

    def __init__(self, channels: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.taps = _Linear(channels, 4 * channels, use_bias=False, dtype=dtype, rngs=rngs)
        self.bias = nnx.Param(jnp.zeros(channels))

    def __call__(self, x: jax.Array) -> jax.Array:
        before, even, odd, after = jnp.split(self.taps(x), 4, axis=-1)
        pairs = jnp.stack([even + shifts(after, 3, 1, axis=1)[0], odd + shifts(before, 3, 1, axis=1)[2]], axis=2)
        return pairs.reshape(len(x), -1, x.shape[-1]) + self.bias[...].astype(pairs.dtype)


class UNet(nnx.Module):
    def __init__(
        self, config: UNetConfig, context: tuple[int, int], chunk: tuple[int, int], dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        time, widths = config.time_width, [config.width << n for n in range(config.halvings + 1)]

        def blocks(inputs: int, outputs: int) -> nnx.List[_Block]:
            sizes, condition = [inputs] + [outputs] * (config.blocks - 1), time + context[0] * context[1]
            return nnx.List([_Block(config, condition, n, outputs, dtype, rngs) for n in sizes])

        self.time_up, self.time_down = _Linear(time, 4 * time, rngs=rngs), _Linear(4 * time, time, rngs=rngs)
        self.falling = nnx.List([blocks(*pair) for pair in zip([chunk[1], *widths], widths, strict=False)])
        self.halving = nnx.List([_Linear(3 * width, width, dtype=dtype, rngs=rngs) for width in widths[:-1]])
        self.bottom = blocks(widths[-1], widths[-1])
        self.rising = nnx.List([blocks(2 * width, width // 2) for width in widths[:0:-1]])
        self.doubling = nnx.List([_Doubling(width // 2, dtype, rngs) for width in widths[:0:-1]])
        self.final = _Convolution(config, config.width, config.width, dtype, rngs)
        self.last = _Linear(config.width, chunk[1], rngs=rngs)

    def __call__(self, context: jax.Array, drop: Dropout, x: jax.Array, level: jax.Array) -> jax.Array:
        """`[B, T, features]`, noisy actions `[B, L, A]` and their level `[B]` to the noise `[B, L, A]`."""
        time = self.time_down(mish(self.time_up(level_features(level, self.time_up.in_features))))
        condition, skips = mish(jnp.concatenate([time, context.reshape(len(x), -1)], axis=-1)), []

        def through(blocks: nnx.List[_Block], x: jax.Array) -> jax.Array:
            for block in blocks:
                x = block(x, condition)
            return x

        x = through(self.falling[0], x)  # as published, nothing skips across from the full length
        for halve, blocks in zip(self.halving, list(self.falling)[1:], strict=True):
            skips.append(x := through(blocks, halve(_windows(x, 3, stride=2))))
        x = through(self.bottom, x)
        for blocks, double in zip(self.rising, self.doubling, strict=True):
            x = double(through(blocks, jnp.concatenate([x, skips.pop()], axis=-1)))
        return self.last(self.final(x).astype(jnp.float32))


def mish(x: jax.Array) -> jax.Array:
    """`x * tanh(softplus(x))` with one exponential, where `jax.nn.mish` has three slow functions."""
    grown = jnp.exp(jnp.minimum(x.astype(jnp.float32), 20))
    return x * (1 - 2 / (grown * (grown + 2) + 2)).astype(x.dtype)
