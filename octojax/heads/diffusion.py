"""Denoising diffusion (Ho et al., 2020) over any noise predictor, with DDPM and DDIM (Song et al., 2021) samplers.

Noise level t runs from 0, nearly clean, to `levels - 1`. Training fills the columns that a robot lacks with
noised zeros, so the samplers keep those columns looking the same.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from octojax.codecs.normalizer import ACTION_RANGE
from octojax.heads.base import Denoise, normal, uniform
from octojax.heads.config import DiffusionConfig
from octojax.heads.guidance import steer
from octojax.heads.mlp import MlpDenoiser
from octojax.types import Array, Guide


def cosine_betas(levels: int) -> np.ndarray:
    """The variance `[levels]` that each level adds (Nichol and Dhariwal, 2021)."""
    signal = np.cos((np.linspace(0, 1, levels + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
    return np.minimum(1 - signal[1:] / signal[:-1], 0.999)


def _clip(x: jax.Array, limit: float = ACTION_RANGE) -> jax.Array:
    return jnp.clip(x, -limit, limit)


def diffusion_loss(denoise: Denoise, actions: jax.Array, keys: jax.Array, betas: np.ndarray) -> jax.Array:
    """The squared error `[B, ..., H, A]` of the predicted noise, at one random level for each chunk."""
    level = (len(betas) * uniform(keys, actions.shape[:-2], draw=0)).astype(int)
    signal = jnp.asarray(np.cumprod(1 - betas))[level][..., None, None]
    noise = normal(keys, actions.shape, draw=1)
    return (denoise(signal**0.5 * _clip(actions) + (1 - signal) ** 0.5 * noise, level) - noise) ** 2


def ddpm(denoise: Denoise, mask: jax.Array, keys: jax.Array, betas: np.ndarray) -> jax.Array:
    """Ancestral sampling of chunks shaped like `mask` `[B, H, A]`, with variance beta."""
    signals = np.cumprod(1 - betas)

    def step(x: jax.Array, schedule: tuple[Array, ...]) -> tuple[jax.Array, None]:
        level, beta, signal, next_signal = schedule
        mean = (x - beta / (1 - signal) ** 0.5 * denoise(x, jnp.full(len(x), level))) / (1 - beta) ** 0.5
        fresh = normal(keys, x.shape, draw=level + 1)
        return jnp.where(mask, _clip(mean + (level > 0) * beta**0.5 * fresh), (1 - next_signal) ** 0.5 * fresh), None

    schedule = np.arange(len(betas)), betas, signals, np.append(1, signals[:-1])
    return jax.lax.scan(step, normal(keys, mask.shape, draw=0), schedule, reverse=True)[0]


def ddim(
    denoise: Denoise,
    mask: jax.Array,
    keys: jax.Array,
    betas: np.ndarray,
    steps: int,
    *,
    ancestral: bool = False,
    limit: float = ACTION_RANGE,
) -> jax.Array:
    """Sampling over `steps` levels that start at the noisiest, with each clean estimate clipped to `limit`.

    It is deterministic after the first draw. `ancestral`, over all levels, is DDPM with the posterior's variance.
    """
    levels = np.linspace(len(betas) - 1, 0, steps).round().astype(int)
    signals = np.cumprod(1 - betas)[levels]
    following = np.append(signals[1:], 1)
    fresh = ancestral * (1 - following) / (1 - signals) * (1 - signals / following)

    def step(x: jax.Array, schedule: tuple[Array, ...]) -> tuple[jax.Array, None]:
        level, (signal, noise, next_signal, kept, added) = schedule
        clean = mask * _clip((x - noise * denoise(x, jnp.full(len(x), level))) / signal, limit)
        x = next_signal * clean + kept * (x - signal * clean) / noise
        return x + added * normal(keys, x.shape, draw=level + 1) if ancestral else x, None

    scales = np.sqrt(np.stack([signals, 1 - signals, following, 1 - following - fresh, fresh], axis=1))
    return jax.lax.scan(step, normal(keys, mask.shape, draw=0), (levels, scales))[0]


def guided(
    denoise: Denoise, guide: Guide, betas: np.ndarray, x: jax.Array, level: jax.Array, limit: float = ACTION_RANGE
) -> jax.Array:
    """Predicted noise that also leads toward the guide. It moves the clean estimate as far as a flow's guidance."""
    power = jnp.asarray(np.cumprod(1 - betas))[level][:, None, None]
    signal, noise = power**0.5, (1 - power) ** 0.5
    prediction, pull = steer(
        lambda x: denoise(x, level), lambda x, eps: _clip((x - noise * eps) / signal, limit), x, signal, noise, guide
    )
    return prediction - signal * pull


class DiffusionHead(nnx.Module):
    def __init__(self, config: DiffusionConfig, context: int, chunk: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.config, self.chunk = config, chunk
        self.denoiser = MlpDenoiser(config, context, chunk, rngs)

    def loss(self, context: jax.Array, actions: jax.Array, mask: jax.Array, keys: jax.Array) -> jax.Array:
        return diffusion_loss(partial(self.denoiser, context), actions, keys, cosine_betas(self.config.levels))

    def sample(self, context: jax.Array, mask: jax.Array, keys: jax.Array, guide: Guide | None = None) -> jax.Array:
        config, mask = self.config, jnp.broadcast_to(mask[:, None], (len(mask), *self.chunk))
        denoise, betas = partial(self.denoiser, context), cosine_betas(config.levels)
        arguments = partial(guided, denoise, guide, betas) if guide else denoise, mask, keys, betas
        return ddpm(*arguments) if config.sampler == "ddpm" else ddim(*arguments, config.steps or config.levels)
