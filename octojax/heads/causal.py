"""Diffusion Policy's transformer: a pre-norm decoder over the noisy actions.

An action sees the earlier ones, the noise level, and the observations up to its own step.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.heads.trajectory_config import CausalConfig
from octojax.heads.unet import level_features, mish
from octojax.nn.dropout import Dropout
from octojax.nn.multihead import FeedForward, MultiHead
from octojax.nn.norms import LayerNorm
from octojax.nn.products import Dense
from octojax.nn.stacking import Stack

_GELU = partial(nnx.gelu, approximate=False)


class _Layer(nnx.Module):
    def __init__(self, config: CausalConfig, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.own, self.cross = (MultiHead(config.width, config.heads, dtype=dtype, rngs=rngs) for _ in range(2))
        self.mlp = FeedForward(config.width, 4 * config.width, _GELU, dtype=dtype, rngs=rngs)
        self.norms = nnx.List([LayerNorm(config.width, rngs=rngs) for _ in range(3)])

    def __call__(self, x: jax.Array, drop: Dropout, memory: jax.Array) -> jax.Array:
        def attend(layer: MultiHead, queries: jax.Array, keys: jax.Array, ahead: int) -> jax.Array:
            visible = np.tri(queries.shape[1], keys.shape[1], ahead, bool)
            return drop(layer(queries, keys, keys, jnp.ones(keys.shape[:2], bool), drop, visible))

        x += attend(self.own, y := self.norms[0](x), y, ahead=0)
        x += attend(self.cross, self.norms[1](x), memory, ahead=1)
        return x + drop(self.mlp(self.norms[2](x), drop))


class CausalTransformer(nnx.Module):
    def __init__(
        self, config: CausalConfig, context: tuple[int, int], chunk: tuple[int, int], dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        width = config.width
        self.observations, self.actions = Dense(context[1], width, rngs=rngs), Dense(chunk[1], width, rngs=rngs)
        self.memory_positions, self.positions = (
            nnx.Param(0.02 * jax.random.normal(rngs.params(), (n, width))) for n in (1 + context[0], chunk[0])
        )
        self.encoder = FeedForward(width, 4 * width, mish, dtype=dtype, rngs=rngs)
        self.decoder = Stack([_Layer(config, dtype, rngs) for _ in range(config.blocks)])
        self.norm, self.last = LayerNorm(width, rngs=rngs), Dense(width, chunk[1], rngs=rngs)

    def __call__(self, context: jax.Array, drop: Dropout, x: jax.Array, level: jax.Array) -> jax.Array:
        """`[B, T, features]`, noisy actions `[B, L, A]` and their level `[B]` to the noise `[B, L, A]`."""
        memory = jnp.concatenate([level_features(level[:, None], self.last.in_features), self.observations(context)], 1)
        memory = self.encoder(memory + self.memory_positions[...], Dropout(0, None))
        return self.last(self.norm(self.decoder(self.actions(x) + self.positions[...], drop, memory)))
