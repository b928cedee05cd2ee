"""Diffusion Policy (Chi et al., 2023): keypoints from each camera and the state condition a denoiser of trajectories.

A trajectory starts at the oldest observation, so its first `history - 1` actions are already past when it is made.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from octojax.errors import OctojaxError
from octojax.heads.causal import CausalTransformer
from octojax.heads.config import HeadConfig
from octojax.heads.diffusion import cosine_betas, ddim, diffusion_loss, guided
from octojax.heads.registry import build_head
from octojax.heads.trajectory_config import CausalConfig, UNetConfig
from octojax.heads.unet import UNet
from octojax.models.base import keep, masked
from octojax.models.config.diffusion_policy import DiffusionPolicyConfig
from octojax.models.resnet import ResNet
from octojax.models.transfer import Axis, Side, head_meanings
from octojax.nn.dropout import Dropout
from octojax.nn.products import Dense
from octojax.nn.stem import Keypoints
from octojax.types import Batch, Guide, Layout, Observation, Task, Term

_LIMIT = 1.0


def _held(values: jax.Array, real: jax.Array) -> jax.Array:
    """`values` `[B, L, n]` in which the first and the last step that is `real` `[B, L]` are repeated to the ends."""
    first = real.argmax(1, keepdims=True)
    steps = jnp.clip(jnp.arange(real.shape[1]), first, first + jnp.maximum(real.sum(1, keepdims=True) - 1, 0))
    return jnp.take_along_axis(values, steps[..., None], axis=1)


class _Camera(nnx.Module):
    def __init__(self, config: DiffusionPolicyConfig, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.backbone = ResNet(config.backbone, dtype=dtype, rngs=rngs)
        self.keypoints = Keypoints(config.backbone.channels[-1], config.keypoints, dtype=dtype, rngs=rngs)
        self.linear = Dense(2 * config.keypoints, 2 * config.keypoints, rngs=rngs)

    def __call__(self, frames: jax.Array) -> jax.Array:
        """`[B, T, height, width, 3]` to `[B, T, 2 * keypoints]`."""
        grid = self.backbone(frames.reshape(-1, *frames.shape[2:]))
        if 1 in grid.shape[1:3]:
            raise OctojaxError(f"The ResNet shrinks {frames.shape[2:4]} images too far for keypoints. Use larger ones.")
        return nnx.relu(self.linear(self.keypoints(grid))).reshape(*frames.shape[:2], -1)


class _Encoders(nnx.Module):
    def __init__(self, config: DiffusionPolicyConfig, layout: Layout, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.cameras = nnx.Dict({name: _Camera(config, dtype, rngs) for name in sorted(layout.cameras)})
        self.features = layout.state_width + 2 * config.keypoints * len(layout.cameras)

    def observe(self, observation: Observation) -> jax.Array:
        """`[B, T, features]`. Steps before the episode's start repeat its first."""
        seen = [
            keep(observation.image_masks[name], camera(observation.images[name]))
            for name, camera in sorted(self.cameras.items())
        ]
        features = jnp.concatenate([keep(observation.state_mask, observation.state), *seen], axis=-1)
        return _held(features, observation.step_mask)


class DiffusionPolicy(_Encoders):
    def __init__(
        self,
        config: DiffusionPolicyConfig,
        head: UNetConfig | CausalConfig,
        layout: Layout,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(config, layout, dtype, rngs)
        self.config, self.past, self.deterministic = head, layout.history - 1, False
        self.shape = self.past + layout.horizon, layout.action_width
        sizes = (layout.history, self.features), self.shape, dtype, rngs
        self.head = UNet(head, *sizes) if isinstance(head, UNetConfig) else CausalTransformer(head, *sizes)

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        """Past either end of an episode the nearest action is learned, since every step feeds the others' denoising."""
        actions, mask = (jnp.concatenate([x[:, :-1, 0], x[:, -1]], axis=1) for x in (batch.actions, batch.action_mask))
        actions, mask = _held(keep(mask, actions), real := mask.any(-1)), _held(mask, real)
        drop = Dropout(getattr(self.config, "dropout", 0), None if self.deterministic else keys)
        denoise = partial(self.head, self.observe(batch.observation), drop)
        return {"action": masked(diffusion_loss(denoise, actions, keys, cosine_betas(self.config.levels)), mask)}

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        config, betas = self.config, cosine_betas(self.config.levels)
        denoise = partial(self.head, self.observe(observation), Dropout(0, None))
        if guide:
            guide = Guide(*(jnp.pad(x, [(0, 0), (self.past, 0), (0, 0)]) for x in guide))
            denoise = partial(guided, denoise, guide, betas, limit=_LIMIT)
        mask = jnp.broadcast_to(mask[:, None], (len(mask), *self.shape))
        steps, ancestral = config.steps or config.levels, config.sampler == "ddpm"
        return ddim(denoise, mask, keys, betas, steps, ancestral=ancestral, limit=_LIMIT)[:, self.past :]


class Baseline(_Encoders):
    """The same encoders under an MLP head, such as the mixture density that the paper compares with."""

    def __init__(
        self, config: DiffusionPolicyConfig, head: HeadConfig, layout: Layout, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        super().__init__(config, layout, dtype, rngs)
        self.head = build_head(head, layout.history * self.features, (layout.horizon, layout.action_width), rngs)

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        context, mask = self.observe(batch.observation).reshape(len(keys), 1, -1), batch.action_mask[:, -1:]
        return {"action": masked(self.head.loss(context, keep(mask, batch.actions[:, -1:]), mask, keys), mask)}

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        return self.head.sample(self.observe(observation).reshape(len(keys), -1), mask, keys, guide)


def build_diffusion_policy(
    config: DiffusionPolicyConfig, layout: Layout, text_width: int | None, *, dtype: DTypeLike, rngs: nnx.Rngs
) -> DiffusionPolicy | Baseline:
    if isinstance(config.head, UNetConfig | CausalConfig):
        return DiffusionPolicy(config, config.head, layout, dtype, rngs)
    return Baseline(config, config.head, layout, dtype, rngs)


def diffusion_policy_meanings(side: Side) -> dict[str, Axis]:
    config, layout = side.config, side.layout
    cameras = [side.cameras.get(name, name) for name in sorted(layout.cameras)]
    features = [*side.state, *(("camera", name, n) for name in cameras for n in range(2 * config.keypoints))]
    steps = range(1 - layout.history, 1)
    context = list(itertools.product(steps, features))
    windows = list(itertools.product(range(getattr(config.head, "window", 0)), side.action))
    return {
        "head/*/modulation/kernel": Axis(0, context),  # after the time
        "head/falling/0/0/first/linear/kernel": Axis(0, windows),
        "head/falling/0/0/shortcut/kernel": Axis(0, side.action),
        "head/observations/kernel": Axis(0, features),
        "head/actions/kernel": Axis(0, side.action),
        "head/memory_positions": Axis(0, steps, "step"),  # after the time
        "head/positions": Axis(0, range(steps[0], layout.horizon), "step"),
        "head/last/*": Axis(-1, side.action),
    } | head_meanings(side, context)
