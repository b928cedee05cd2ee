"""One predicted chunk, trained towards the median (L1) or the mean (MSE)."""

import jax
import jax.numpy as jnp
from flax import nnx

from octojax.heads.config import RegressionConfig
from octojax.heads.mlp import ResidualMlp
from octojax.types import Guide


class RegressionHead(nnx.Module):
    def __init__(self, config: RegressionConfig, context: int, chunk: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.config = config
        self.mlp = ResidualMlp(config, context, chunk, rngs)

    def loss(self, context: jax.Array, actions: jax.Array, mask: jax.Array, keys: jax.Array) -> jax.Array:
        error = self.mlp(context) - actions
        return jnp.abs(error) if self.config.kind == "l1" else error**2

    def sample(self, context: jax.Array, mask: jax.Array, keys: jax.Array, guide: Guide | None = None) -> jax.Array:
        return self.mlp(context)
