"""A mixture density (Bishop, 1994) of Gaussians with diagonal covariance, each over a whole chunk."""

import math

import jax
import jax.numpy as jnp
from flax import nnx

from octojax.heads.base import normal
from octojax.heads.choice import choose
from octojax.heads.config import MixtureConfig
from octojax.heads.mlp import ResidualMlp
from octojax.types import Guide


class MixtureHead(nnx.Module):
    def __init__(self, config: MixtureConfig, context: int, chunk: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.config, self.chunk = config, chunk
        self.mlp = ResidualMlp(config, context, (config.components + math.prod(chunk) * config.per_value,), rngs)

    def distribution(self, context: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The logits `[..., K]`, means `[..., H, A, K]` and deviations `[..., H, A, K]` of the K components."""
        logits, values = jnp.split(self.mlp(context), [self.config.components], axis=-1)
        means, spreads = jnp.split(values.reshape(*context.shape[:-1], *self.chunk, -1), 2, axis=-1)
        return logits, means, nnx.softplus(spreads) + self.config.min_deviation

    def loss(self, context: jax.Array, actions: jax.Array, mask: jax.Array, keys: jax.Array) -> jax.Array:
        """A chunk's negative log-likelihood, shared among its real values. The least that the floor allows is 0."""
        logits, means, deviations = self.distribution(context)
        costs = ((actions[..., None] - means) / deviations) ** 2 / 2 + jnp.log(deviations / self.config.min_deviation)
        whole = -nnx.logsumexp(nnx.log_softmax(logits) - costs.sum((-3, -2), where=mask[..., None]), axis=-1)
        return jnp.broadcast_to((whole / jnp.maximum(mask.sum((-2, -1)), 1))[..., None, None], actions.shape)

    def sample(self, context: jax.Array, mask: jax.Array, keys: jax.Array, guide: Guide | None = None) -> jax.Array:
        logits, means, deviations = self.distribution(context)
        drawn = choose(logits, keys, temperature=1)[:, None, None, None]
        chunks = means + self.config.temperature * deviations * normal(keys, means.shape, draw=1)
        return jnp.where(jnp.isnan(drawn), jnp.nan, jnp.take_along_axis(chunks, drawn.astype(int), axis=-1))[..., 0]
