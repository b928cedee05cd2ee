"""ACT (Zhao et al., 2023): a conditional VAE whose decoder is a DETR that emits a chunk of actions.

    training only:  [class, state, actions] -> style encoder -> z
    [z, state, each camera's ResNet features] -> encoder -> decoder, with a query for each step -> actions

Layers are post-norm. Positions are added to the queries and keys of every layer, and never to the values.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.heads.base import gaussian_kl, normal
from octojax.models.base import keep, masked
from octojax.models.config.act import ActConfig
from octojax.models.resnet import ResNet
from octojax.models.transfer import Axis, Side
from octojax.nn.dropout import Dropout
from octojax.nn.multihead import FeedForward, MultiHead
from octojax.nn.norms import LayerNorm
from octojax.nn.products import Dense
from octojax.nn.stacking import Stack
from octojax.types import Batch, Guide, Layout, Observation, Task, Term


def _sinusoids(places: np.ndarray, width: int) -> np.ndarray:
    """`[...]` to `[..., width]`: a sine and then a cosine at each frequency."""
    angles = places[..., None] * 1e4 ** -(np.arange(0, width, 2) / width)
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(*places.shape, width).astype(np.float32)


def _grid_positions(rows: int, columns: int, width: int) -> np.ndarray:
    """`[rows * columns, width]`. Rows take the first half, and each axis spans one turn."""
    places = 2 * np.pi * (np.indices((rows, columns)).reshape(2, -1).T + 1) / (rows, columns)
    return _sinusoids(places, width // 2).reshape(-1, width)


def _embeddings(rngs: nnx.Rngs, *shape: int) -> nnx.Param[jax.Array]:
    return nnx.Param(jax.random.normal(rngs.params(), shape))


class _Layer(nnx.Module):
    """Attends to its own sequence, then in the decoder to the encoder's `memory`."""

    def __init__(self, config: ActConfig, decodes: bool, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        attention = partial(MultiHead, config.width, config.heads, dtype=dtype, rngs=rngs)
        self.own, self.cross = attention(), attention() if decodes else None
        self.mlp = FeedForward(config.width, config.mlp_width, nnx.relu, dtype=dtype, rngs=rngs)
        self.norms = nnx.List([LayerNorm(config.width, rngs=rngs) for _ in range(2 + decodes)])

    def __call__(
        self, x: jax.Array, drop: Dropout, positions: jax.Array, valid: jax.Array, *memory: jax.Array
    ) -> jax.Array:
        x = self.norms[0](x + drop(self.own(x + positions, x + positions, x, valid, drop)))
        if self.cross is not None:
            keys, values, seen = memory
            x = self.norms[1](x + drop(self.cross(x + positions, keys, values, seen, drop)))
        return self.norms[-1](x + drop(self.mlp(x, drop)))


class _StyleEncoder(nnx.Module):
    def __init__(self, config: ActConfig, layout: Layout, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.summary = _embeddings(rngs, 1, config.width)
        self.state = Dense(layout.state_width, config.width, rngs=rngs) if layout.state_width else None
        self.actions = Dense(layout.action_width, config.width, rngs=rngs)
        self.encoder = Stack([_Layer(config, False, dtype, rngs) for _ in range(config.style_depth)])
        self.gaussian = Dense(config.width, 2 * config.latent, rngs=rngs)

    def __call__(self, state: jax.Array, actions: jax.Array, real: jax.Array, drop: Dropout) -> list[jax.Array]:
        """`[B, 1, S]`, `[B, H, A]` and its steps' mask `[B, H]` to the mean and log variance `[B, latent]` of z."""
        tokens = [jnp.tile(self.summary[...], (len(state), 1, 1)), *([self.state(state)] if self.state else [])]
        x = jnp.concatenate([*tokens, self.actions(actions)], axis=1)
        valid = jnp.pad(real, [(0, 0), (len(tokens), 0)], constant_values=True)
        x = self.encoder(x, drop, _sinusoids(np.arange(x.shape[1]), x.shape[2]), valid)
        return jnp.split(self.gaussian(x[:, 0]), 2, axis=-1)


class Act(nnx.Module):
    unused = tuple(f"decoder/layers/0/own/{part}" for part in ("query/", "key/", "value/kernel"))
    """The decoder starts from zeros, so the values of its first self-attention are all one bias."""

    def __init__(
        self, config: ActConfig, layout: Layout, text_width: int | None, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        self.config, self.deterministic, width = config, False, config.width
        self.style = _StyleEncoder(config, layout, dtype, rngs)
        if layout.cameras:
            self.backbone = ResNet(config.backbone, dtype=dtype, rngs=rngs)
            self.features = Dense(config.backbone.channels[-1], width, dtype=dtype, rngs=rngs)
        self.latent = Dense(config.latent, width, rngs=rngs)
        self.state = Dense(layout.state_width, width, rngs=rngs) if layout.state_width else None
        self.positions = _embeddings(rngs, 1 + bool(layout.state_width), width)
        self.encoder = Stack([_Layer(config, False, dtype, rngs) for _ in range(config.encoder_depth)])
        self.queries = _embeddings(rngs, layout.horizon, width)
        self.decoder = Stack([_Layer(config, True, dtype, rngs) for _ in range(config.decoder_depth)])
        self.norm, self.head = LayerNorm(width, rngs=rngs), Dense(width, layout.action_width, rngs=rngs)

    def decode(self, observation: Observation, z: jax.Array, drop: Dropout) -> jax.Array:
        """The chunk `[B, H, A]` in the style `z` `[B, latent]`."""
        tokens = [self.latent(z[:, None]), *([self.state(_state(observation))] if self.state else [])]
        positions, valid = [self.positions[...]], [jnp.ones((len(z), len(tokens)), bool)]
        for name, frames in sorted(observation.images.items()):
            grid = self.features(self.backbone(frames[:, 0]))
            tokens.append(grid.reshape(len(z), -1, grid.shape[-1]))
            positions.append(jnp.asarray(_grid_positions(*grid.shape[1:])))
            valid.append(jnp.tile(observation.image_masks[name], (1, len(positions[-1]))))

        places, seen = jnp.concatenate(positions), jnp.concatenate(valid, axis=1)
        memory = self.encoder(jnp.concatenate(tokens, axis=1), drop, places, seen)
        x = jnp.zeros((len(z), *self.queries.shape))
        x = self.decoder(x, drop, self.queries[...], jnp.ones(x.shape[:2], bool), memory + places, memory, seen)
        return self.head(self.norm(x))

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        mask, drop = batch.action_mask[:, 0], Dropout(self.config.dropout, None if self.deterministic else keys)
        actions = keep(mask, batch.actions[:, 0])
        mean, log_variance = self.style(_state(batch.observation), actions, mask.any(-1), drop)
        z = mean + jnp.exp(log_variance / 2) * normal(keys, mean.shape, draw=0)
        return {
            "action": masked(jnp.abs(self.decode(batch.observation, z, drop) - actions), mask),
            "kl": masked(self.config.kl_weight * gaussian_kl(mean, log_variance), mask.any((1, 2))),
        }

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        return self.decode(observation, jnp.zeros((len(mask), self.config.latent)), Dropout(0, None))


def _state(observation: Observation) -> jax.Array:
    return keep(observation.state_mask & observation.step_mask[..., None], observation.state)


def act_meanings(side: Side) -> dict[str, Axis]:
    return {
        "*state/kernel": Axis(0, side.state),
        "style/actions/kernel": Axis(0, side.action),
        "head/*": Axis(-1, side.action),
        "queries": Axis(0, (), "step"),
        "positions": Axis(0, (), "position"),
    }
