"""ACT's conditional VAE (Zhao et al., 2023) on MLPs. The encoder reads the actions, and so runs only in training."""

import math

import jax
import jax.numpy as jnp
from flax import nnx

from octojax.heads.base import gaussian_kl, normal
from octojax.heads.config import CvaeConfig
from octojax.heads.mlp import ResidualMlp
from octojax.types import Guide


class CvaeHead(nnx.Module):
    def __init__(self, config: CvaeConfig, context: int, chunk: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.config = config
        self.encoder = ResidualMlp(config, context + math.prod(chunk), (2 * config.latent,), rngs)
        self.mlp = ResidualMlp(config, config.latent + context, chunk, rngs)

    def _decode(self, latent: jax.Array, context: jax.Array) -> jax.Array:
        """The latent is shrunk, or its noise would drown a narrow context and leave z = 0 unlike any training input."""
        return self.mlp(jnp.concatenate([latent / self.config.latent**0.5, context], -1))

    def loss(self, context: jax.Array, actions: jax.Array, mask: jax.Array, keys: jax.Array) -> jax.Array:
        """Each value bears its chunk's whole KL, so the mean is ACT's: the mean L1 plus `kl_weight` times the KL."""
        seen = jnp.concatenate([context, actions.reshape(*context.shape[:-1], -1)], -1)
        mean, log_variance = jnp.split(self.encoder(seen), 2, axis=-1)
        latent = mean + jnp.exp(log_variance / 2) * normal(keys, mean.shape, draw=0)
        error = jnp.abs(self._decode(latent, context) - actions)
        return error + self.config.kl_weight * gaussian_kl(mean, log_variance)[..., None, None]

    def sample(self, context: jax.Array, mask: jax.Array, keys: jax.Array, guide: Guide | None = None) -> jax.Array:
        latent = self.config.temperature * normal(keys, (len(context), self.config.latent), draw=0)
        return self._decode(latent, context)
