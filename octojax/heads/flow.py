"""Flow matching (Lipman et al., 2023) over any velocity predictor. Time 1 is noise and time 0 is the action."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx

from octojax.heads.base import Denoise, normal, uniform
from octojax.heads.config import FlowConfig
from octojax.heads.guidance import steer
from octojax.heads.mlp import MlpDenoiser
from octojax.types import Guide


def flow_loss(velocity: Denoise, actions: jax.Array, keys: jax.Array) -> jax.Array:
    """The squared error `[B, ..., H, A]` of the predicted velocity. Times follow Beta(1.5, 1), favouring noise."""
    time = 0.001 + 0.999 * uniform(keys, actions.shape[:-2], draw=0) ** (1 / 1.5)
    noise, t = normal(keys, actions.shape, draw=1), time[..., None, None]
    return (velocity(t * noise + (1 - t) * actions, time) - (noise - actions)) ** 2


def euler(velocity: Denoise, mask: jax.Array, keys: jax.Array, steps: int) -> jax.Array:
    """Integrates from noise to chunks shaped like `mask` `[B, H, A]`. Masked columns run straight to zero."""
    noise = normal(keys, mask.shape, draw=0)

    def step(x: jax.Array, time: jax.Array) -> tuple[jax.Array, None]:
        return x - jnp.where(mask, velocity(x, jnp.full(len(x), time)), noise) / steps, None

    return jax.lax.scan(step, noise, jnp.arange(steps, 0, -1) / steps)[0]


def guided(velocity: Denoise, guide: Guide, x: jax.Array, time: jax.Array) -> jax.Array:
    """A velocity that also leads toward the guide. The pull is subtracted, because time runs backward."""
    t = time[:, None, None]
    prediction, pull = steer(lambda x: velocity(x, time), lambda x, v: x - t * v, x, 1 - t, t, guide)
    return prediction - pull


class FlowHead(nnx.Module):
    def __init__(self, config: FlowConfig, context: int, chunk: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.config, self.chunk = config, chunk
        self.denoiser = MlpDenoiser(config, context, chunk, rngs)

    def loss(self, context: jax.Array, actions: jax.Array, mask: jax.Array, keys: jax.Array) -> jax.Array:
        return flow_loss(partial(self.denoiser, context), actions, keys)

    def sample(self, context: jax.Array, mask: jax.Array, keys: jax.Array, guide: Guide | None = None) -> jax.Array:
        mask = jnp.broadcast_to(mask[:, None], (len(mask), *self.chunk))
        velocity = partial(self.denoiser, context)
        return euler(partial(guided, velocity, guide) if guide else velocity, mask, keys, self.config.steps)
