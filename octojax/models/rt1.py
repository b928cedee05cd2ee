"""RT-1 (Brohan et al., 2022): a FiLM EfficientNet and TokenLearner for each frame, a causal transformer, and bins.

    keys and queries:  | state cameras | state cameras | ...     each sees itself and those before it
    queries only:      | actions       | actions       | ...     each sees its own step and those before it

An action's token holds nothing but its position, so one pass decodes them all.
"""

import itertools
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.errors import OctojaxError
from octojax.heads.choice import choose
from octojax.models.base import keep, masked
from octojax.models.config.rt1 import Rt1Config
from octojax.models.efficientnet import EfficientNet, Film
from octojax.models.transfer import Axis, Side
from octojax.nn.dropout import Dropout
from octojax.nn.multihead import MultiHead
from octojax.nn.products import Dense
from octojax.nn.stacking import Stack
from octojax.nn.token_learner import TokenLearner
from octojax.nn.towers import imagenet_colours
from octojax.types import Batch, Guide, Layout, Observation, Task, Term


def sentence_embedding(words: jax.Array, mask: jax.Array) -> jax.Array:
    """The mean of `[B, L, width]` where `[B, L]` is true, at unit length. Without words it is zero."""
    total = keep(mask, words).sum(1)
    return total * jax.lax.rsqrt(jnp.maximum((total**2).sum(-1, keepdims=True), 1e-12))


def _positions(rngs: nnx.Rngs, *shape: int) -> nnx.Param[jax.Array]:
    """Large, because nothing else tells one action's token from another."""
    return nnx.Param(0.5 * jax.random.normal(rngs.params(), shape))


class _Camera(nnx.Module):
    def __init__(self, config: Rt1Config, history: int, condition: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        width = config.token_width
        self.backbone = EfficientNet(config.backbone, condition, dtype=dtype, rngs=rngs)
        self.narrow = Dense(config.backbone.features, width, use_bias=False, dtype=dtype, rngs=rngs)
        self.film = Film(condition, width, rngs) if condition else None
        self.learner = TokenLearner(
            width, config.learner_width, config.tokens, config.coordinates, dtype=dtype, rngs=rngs
        )
        self.linear = Dense(width, config.width, dtype=dtype, rngs=rngs)
        self.positions = _positions(rngs, history, config.tokens, config.width)

    def __call__(self, frames: jax.Array, sentence: jax.Array, keys: jax.Array | None) -> jax.Array:
        """uint8 `[B, T, height, width, 3]`, `[B, condition]` and `[B, T]` to `[B, T, tokens, width]`."""
        size, history, *image = frames.shape
        x, sentence = imagenet_colours(frames.reshape(-1, *image)), sentence.repeat(history, axis=0)
        x = self.narrow(self.backbone(x, sentence, None if keys is None else keys.ravel()))
        tokens = self.linear(self.learner(x if self.film is None else self.film.modulate(x, sentence)))
        return tokens.reshape(size, *self.positions.shape) + self.positions[...]


class _State(nnx.Module):
    def __init__(self, layout: Layout, width: int, rngs: nnx.Rngs) -> None:
        self.linear = Dense(2 * layout.state_width, width, dtype=jnp.float32, rngs=rngs)
        self.positions = _positions(rngs, layout.history, 1, width)

    def __call__(self, state: jax.Array, mask: jax.Array) -> jax.Array:
        """Two of `[B, T, S]` to `[B, T, 1, width]`."""
        return self.linear(jnp.concatenate([keep(mask, state), mask], -1))[:, :, None] + self.positions[...]


class _SwiGlu(nnx.Module):
    def __init__(self, width: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        linear = partial(Dense, use_bias=False, dtype=dtype, rngs=rngs)
        self.up, self.down = linear(width, 2 * width), linear(width, width)

    def __call__(self, x: jax.Array) -> jax.Array:
        # Each gate lies beside its value, so that `tensor` never parts them.
        pairs = sharding.constrain(self.up(x).reshape(*x.shape, 2), sharding.ROWS, None, sharding.TENSOR)
        return self.down(nnx.swish(pairs[..., 0]) * pairs[..., 1])


class _Layer(nnx.Module):
    def __init__(self, config: Rt1Config, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        width, gated = config.width, config.feed_forward == "swiglu"
        self.attention_norm, self.mlp_norm = nnx.LayerNorm(width, rngs=rngs), nnx.LayerNorm(width, rngs=rngs)
        self.attention = MultiHead(width, config.heads, config.head_size, dtype=dtype, rngs=rngs)
        self.mlp = _SwiGlu(width, dtype, rngs) if gated else Dense(width, width, dtype=dtype, rngs=rngs)

    def __call__(self, x: jax.Array, drop: Dropout, valid: jax.Array, visible: np.ndarray) -> jax.Array:
        """Of `[B, N, width]`, the first K are keys and the last Q come back, where `visible` is `[Q, K]`."""
        y, (queries, keys) = self.attention_norm(x), visible.shape
        x = x[:, -queries:] + self.attention(y[:, -queries:], y[:, :keys], y[:, :keys], valid, drop, visible)
        return sharding.constrain(x + drop(self.mlp(self.mlp_norm(x))), sharding.ROWS)


class _Transformer(nnx.Module):
    def __init__(self, config: Rt1Config, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.stack = Stack([_Layer(config, dtype, rngs) for _ in range(config.depth - 1)])
        self.last = _Layer(config, dtype, rngs)

    def __call__(self, x: jax.Array, drop: Dropout, valid: jax.Array, visible: np.ndarray) -> jax.Array:
        """`[B, N, width]`, `[B, K]` and `[N, K]` to the last N - K positions, which are no keys."""
        return self.last(self.stack(x, drop, valid, visible), drop, valid, visible[valid.shape[1] :])


class Rt1(nnx.Module):
    def __init__(
        self, config: Rt1Config, layout: Layout, text_width: int | None, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        if not layout.cameras:
            raise OctojaxError("RT-1 needs a camera, and the data has none of those in data.cameras.")
        self.dropout, self.deterministic, self.spacing = config.dropout, False, 2 / (config.bins - 1)
        self.chunk = layout.horizon, layout.action_width
        self.reads_language, self.sentence_scale = layout.prompt_length > 0, config.sentence_scale
        condition = (text_width or config.width) if self.reads_language else 0
        self.words = nnx.Embed(layout.vocabulary, config.width, rngs=rngs) if condition and not text_width else None
        self.cameras = nnx.Dict(
            {name: _Camera(config, layout.history, condition, dtype, rngs) for name in sorted(layout.cameras)}
        )
        self.state = _State(layout, config.width, rngs) if layout.state_width else None
        self.readout = _positions(rngs, layout.history * math.prod(self.chunk), config.width)
        self.transformer = _Transformer(config, dtype, rngs)
        self.head = Dense(config.width, config.bins, dtype=jnp.float32, rngs=rngs)

    def _sense(self, observation: Observation, task: Task, keys: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        """Tokens `[B, T, n, width]` and their validity `[B, T, n]`."""
        steps, sensors = observation.step_mask, []
        sentence = jnp.zeros((len(steps), 0))
        if self.reads_language:
            words = task.embeddings if self.words is None else self.words(task.tokens)
            sentence = self.sentence_scale * sentence_embedding(words, task.token_mask)
        if self.state is not None:
            mask = observation.state_mask & steps[..., None]
            sensors.append((self.state(observation.state, mask), mask.any(-1)))
        for number, (name, camera) in enumerate(sorted(self.cameras.items())):
            shown, own = observation.image_masks[name] & steps, None if keys is None else keys[:, number]
            sensors.append((camera(keep(shown, observation.images[name]), sentence, own), shown))
        valid = [shown[..., None].repeat(tokens.shape[2], axis=2) for tokens, shown in sensors]
        return jnp.concatenate([tokens for tokens, _ in sensors], axis=2), jnp.concatenate(valid, axis=2)

    def logits(self, observation: Observation, task: Task, start: int = 0, keys: jax.Array | None = None) -> jax.Array:
        """`[B, T - start, H, A, bins]` for the steps from `start` on. Without `keys` `[B]` nothing is dropped."""
        (size, history), frame_keys = observation.step_mask.shape, None
        if keys is not None:
            several = jax.vmap(partial(jax.random.split, num=(1 + len(self.cameras), history)))(keys)
            keys, frame_keys = several[:, 0, 0], several[:, 1:]
        tokens, valid = self._sense(observation, task, frame_keys)
        sensed, asked = tokens.shape[2], math.prod(self.chunk)
        queries = self.readout[None, start * asked :].repeat(size, axis=0)
        x = jnp.concatenate([tokens.reshape(size, history * sensed, -1), queries], axis=1)
        last_seen = np.r_[: history * sensed, (np.arange(start, history).repeat(asked) + 1) * sensed - 1]
        visible = np.arange(history * sensed) <= last_seen[:, None]
        x = self.transformer(x, Dropout(self.dropout, keys), valid.reshape(size, -1), visible)
        return self.head(x).reshape(size, history - start, *self.chunk, -1)

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        """Every step of the history predicts its own actions."""
        logits = self.logits(batch.observation, batch.task, 0, None if self.deterministic else keys)
        nearest = jnp.round((keep(batch.action_mask, batch.actions).clip(-1, 1) + 1) / self.spacing).astype(int)
        return {"action": masked(optax.softmax_cross_entropy_with_integer_labels(logits, nearest), batch.action_mask)}

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        logits = self.logits(observation, task, observation.step_mask.shape[1] - 1)[:, 0]
        return choose(logits, keys, temperature=0) * self.spacing - 1


def rt1_meanings(side: Side) -> dict[str, Axis]:
    return {
        "words/*": Axis(0, side.words, "word"),
        "*/positions": Axis(0, (), "step"),
        "state/linear/kernel": Axis(0, list(itertools.product(("value", "mask"), side.state))),
        "readout": Axis(0, list(itertools.product(range(side.layout.history), side.chunk))),
    }
