"""The residual MLP under every head, and its use as a denoiser."""

import math

import jax
import jax.numpy as jnp
from flax import nnx

from octojax.heads.config import MlpConfig

_TIME_FEATURES = 32
_XAVIER = nnx.initializers.xavier_uniform()


class _Block(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.up, self.down = nnx.Linear(width, 4 * width, rngs=rngs), nnx.Linear(4 * width, width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return x + self.down(nnx.swish(self.up(self.norm(x))))


class ResidualMlp(nnx.Module):
    def __init__(self, config: MlpConfig, inputs: int, outputs: tuple[int, ...], rngs: nnx.Rngs) -> None:
        self.outputs = outputs
        self.first = nnx.Linear(inputs, config.width, kernel_init=_XAVIER, rngs=rngs)
        self.blocks = nnx.List([_Block(config.width, rngs) for _ in range(config.blocks)])
        self.last = nnx.Linear(config.width, math.prod(outputs), kernel_init=_XAVIER, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        """`[..., inputs]` to `[..., *outputs]`."""
        x = self.first(x)
        for block in self.blocks:
            x = block(x)
        return self.last(nnx.swish(x)).reshape(*x.shape[:-1], *self.outputs)


class MlpDenoiser(nnx.Module):
    """Reads learned Fourier features of the time, the context and the flattened noisy chunk."""

    def __init__(self, config: MlpConfig, context: int, chunk: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.frequencies = nnx.Param(0.2 * jax.random.normal(rngs.params(), (_TIME_FEATURES // 2,)))
        self.time_up = nnx.Linear(_TIME_FEATURES, 2 * _TIME_FEATURES, kernel_init=_XAVIER, rngs=rngs)
        self.time_down = nnx.Linear(2 * _TIME_FEATURES, _TIME_FEATURES, kernel_init=_XAVIER, rngs=rngs)
        self.mlp = ResidualMlp(config, _TIME_FEATURES + context + math.prod(chunk), chunk, rngs)

    def __call__(self, context: jax.Array, noisy: jax.Array, time: jax.Array) -> jax.Array:
        """`[..., width]`, `[..., H, A]` and `[...]` to `[..., H, A]`."""
        phase = 2 * jnp.pi * time[..., None] * self.frequencies[...]
        features = self.time_down(nnx.swish(self.time_up(jnp.concatenate([jnp.cos(phase), jnp.sin(phase)], -1))))
        return self.mlp(jnp.concatenate([features, context, noisy.reshape(*time.shape, -1)], -1))
