"""Octo (Octo Model Team, 2024): token encoders, a block-causal transformer with readout tokens, and an action head.

    block 0     block 1                                   block 2
    language  | cameras depth state language readout  |  cameras depth state language readout  | ...

Each block sees itself and those before it. Readouts lie on a branch of their own, so nothing else sees them.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.errors import OctojaxError
from octojax.heads.registry import build_head
from octojax.models.base import keep, masked
from octojax.models.config.octo import OctoConfig
from octojax.nn.products import Dense
from octojax.nn.stem import Stem
from octojax.nn.tokens import Tokens
from octojax.nn.transformer import Transformer
from octojax.types import Batch, Guide, Layout, Observation, Task, Term

_READOUT_BRANCH = 1


def _positions(rngs: nnx.Rngs, *shape: int) -> nnx.Param[jax.Array]:
    return nnx.Param(0.02 * jax.random.normal(rngs.params(), shape))


class Projection(nnx.Module):
    """Brings a group of tokens to the transformer's width and adds its learned positions."""

    def __init__(self, inputs: int, positions: tuple[int, ...], width: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.linear = Dense(inputs, width, dtype=dtype, rngs=rngs)
        self.positions = _positions(rngs, *positions, width)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.linear(x) + self.positions[: x.shape[1]]


class ImageEncoder(nnx.Module):
    def __init__(
        self, config: OctoConfig, size: tuple[int, int], channels: int, condition: int, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        stem = config.stem
        stages = [(features, 2 if i else stem.first_stride) for i, features in enumerate(stem.features)]
        patch = math.prod(stride for _, stride in stages)
        if size[0] % patch or size[1] % patch:
            raise OctojaxError(f"An image's height and width must be multiples of {patch} for this stem, not {size}.")
        tokens = 1 if stem.keypoints else math.prod(size) // patch**2
        self.stem = Stem(channels, stages, stem.width, stem.groups, condition, stem.keypoints, dtype=dtype, rngs=rngs)
        self.projection = Projection(stem.width, (config.max_history, tokens), config.width, dtype, rngs)

    def __call__(self, frames: jax.Array, condition: jax.Array | None) -> jax.Array:
        """`[B, T, height, width, channels]` and `[B, condition]` to `[B, T, tokens, width]`."""
        condition = None if condition is None else jnp.repeat(condition, frames.shape[1], axis=0)
        tokens = self.stem(frames.reshape(-1, *frames.shape[2:]), condition)
        return self.projection(tokens.reshape(*frames.shape[:2], *tokens.shape[1:]))


class Octo(nnx.Module):
    def __init__(
        self, config: OctoConfig, layout: Layout, text_width: int | None, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        if layout.history > config.max_history:
            raise OctojaxError(f"data.history is {layout.history}, above model.max_history ({config.max_history}).")
        self.config, width, self.text_width = config, config.width, text_width
        text_inputs = (text_width or width) if layout.prompt_length else 0
        self.words = (
            nnx.Embed(layout.vocabulary, width, embedding_init=nnx.initializers.normal(1), rngs=rngs)
            if text_inputs and not text_width
            else None
        )
        self.language = Projection(text_inputs, (layout.prompt_length,), width, dtype, rngs) if text_inputs else None

        def encoders(sizes: dict[str, tuple[int, int]], channels: int) -> nnx.Dict:
            condition = text_inputs if config.stem.film else 0
            return nnx.Dict(
                {name: ImageEncoder(config, sizes[name], channels, condition, dtype, rngs) for name in sorted(sizes)}
            )

        self.cameras, self.depths = encoders(layout.cameras, 6 if layout.goals else 3), encoders(layout.depths, 1)
        state_inputs = 2 * layout.state_width
        self.state = (
            Projection(state_inputs, (config.max_history, 1), width, jnp.float32, rngs) if state_inputs else None
        )
        self.readout = _positions(rngs, config.max_history, 1, width)
        self.transformer = Transformer(config.depth, width, config.heads, config.mlp_width, dtype=dtype, rngs=rngs)
        self.head = build_head(config.head, width, (layout.horizon, layout.action_width), rngs)

    def tokenize(self, observation: Observation, task: Task) -> Tokens:
        size, history = observation.step_mask.shape
        groups, language, condition = [], None, None
        if self.language is not None:
            if self.text_width and task.embeddings is None:  # no encoder, so no instruction
                blank = jnp.zeros((*task.token_mask.shape, self.text_width))
                task = task._replace(embeddings=blank, token_mask=jnp.zeros_like(task.token_mask))
            words = keep(task.token_mask, task.embeddings if self.words is None else self.words(task.tokens))
            language = self.language(words)
            groups.append(Tokens.group(language, task.token_mask, block=0))
            if self.config.stem.film:
                condition = words.sum(1) / jnp.maximum(task.token_mask.sum(1, keepdims=True), 1)

        sensors = self._sense(observation, task, condition)
        for t in range(history):
            groups += [Tokens.group(tokens[:, t], valid[:, t, None], t + 1) for tokens, valid in sensors]
            if language is not None and self.config.repeat_language:
                groups.append(Tokens.group(language, task.token_mask, t + 1))
            readout = jnp.broadcast_to(self.readout[t], (size, 1, self.config.width))
            groups.append(Tokens.group(readout, jnp.array(True), t + 1, _READOUT_BRANCH))
        return Tokens.join(groups)

    def _sense(
        self, observation: Observation, task: Task, condition: jax.Array | None
    ) -> list[tuple[jax.Array, jax.Array]]:
        """Tokens `[B, T, n, width]` and their validity `[B, T]` for each camera, each depth camera and the state."""
        sensors, steps = [], observation.step_mask
        for name, encoder in sorted(self.cameras.items()):
            frames = observation.images[name]
            if name in task.goals:  # stacked on every frame; an absent goal is black
                goal = keep(task.goal_masks[name], task.goals[name])
                frames = jnp.concatenate([frames, jnp.broadcast_to(goal[:, None], frames.shape)], axis=-1)
            sensors.append((encoder(frames / 127.5 - 1, condition), observation.image_masks[name] & steps))
        for name, encoder in sorted(self.depths.items()):
            valid = observation.depth_masks[name] & steps
            sensors.append(
                (encoder(2 * jnp.log1p(keep(valid, observation.depths[name]))[..., None] - 1, condition), valid)
            )
        if self.state is not None:
            mask = observation.state_mask & steps[..., None]
            state = jnp.concatenate([keep(mask, observation.state), mask], axis=-1)
            sensors.append((self.state(state[:, :, None]), mask.any(-1)))
        return sensors

    def read(self, observation: Observation, task: Task) -> jax.Array:
        """The readout embedding `[B, T, width]` of each step."""
        tokens = self.tokenize(observation, task)
        return self.transformer(tokens, outputs=np.flatnonzero(tokens.branch == _READOUT_BRANCH))

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        """Every step of the history predicts its own chunk."""
        mask = batch.action_mask
        losses = self.head.loss(self.read(batch.observation, batch.task), keep(mask, batch.actions), mask, keys)
        return {"action": masked(losses, mask)}

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        return self.head.sample(self.read(observation, task)[:, -1], mask, keys, guide)
