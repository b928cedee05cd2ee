"""Each action value as a class: one of evenly spaced points across the normalized range."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from octojax.codecs.normalizer import ACTION_RANGE
from octojax.heads.choice import choose
from octojax.heads.config import BinsConfig
from octojax.heads.mlp import ResidualMlp
from octojax.types import Guide


class BinsHead(nnx.Module):
    def __init__(self, config: BinsConfig, context: int, chunk: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.spacing, self.temperature = 2 * ACTION_RANGE / (config.bins - 1), config.temperature
        self.mlp = ResidualMlp(config, context, (*chunk, config.bins), rngs)

    def loss(self, context: jax.Array, actions: jax.Array, mask: jax.Array, keys: jax.Array) -> jax.Array:
        nearest = jnp.round((jnp.clip(actions, -ACTION_RANGE, ACTION_RANGE) + ACTION_RANGE) / self.spacing)
        return optax.softmax_cross_entropy_with_integer_labels(self.mlp(context), nearest.astype(int))

    def sample(self, context: jax.Array, mask: jax.Array, keys: jax.Array, guide: Guide | None = None) -> jax.Array:
        return choose(self.mlp(context), keys, self.temperature) * self.spacing - ACTION_RANGE
