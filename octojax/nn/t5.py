"""T5's encoder (Raffel et al., 2020), and its use as a frozen source of instruction embeddings."""

import functools
from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from octojax.codecs.text import pretrained_file
from octojax.errors import OctojaxError
from octojax.nn.attention import attention
from octojax.nn.towers import read_weights
from octojax.nn.weights import Blueprint, Weights
from octojax.schema import Record, read_yaml
from octojax.types import Task

_CACHE_BYTES = 4 << 30


class T5Config(Record):
    """The names and defaults are those of a Hub `config.json`."""

    vocab_size: int
    d_model: int
    d_kv: int
    d_ff: int
    num_layers: int
    num_heads: int
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    layer_norm_epsilon: float = 1e-6
    feed_forward_proj: Literal["relu", "gated-gelu"] = "relu"
    shows_padding: bool = False
    """Ours, for Octo's own weights: the model reads T5's outputs at an instruction's padding as if they were words."""

    @classmethod
    def pretrained(cls, model: str) -> Self:
        """From a Hub id, or a folder with `config.json`."""
        settings = read_yaml(pretrained_file(model, "config.json"))
        if (kind := settings.get("model_type") if isinstance(settings, dict) else None) != "t5":
            raise OctojaxError(f"The text encoder must be a T5, and '{model}' is a {kind}.")
        return cls.parse({key: settings[key] for key in cls.model_fields if key in settings}, model)


def _buckets(length: int, count: int, max_distance: int) -> np.ndarray:
    """`[length, length]`. Each direction has half of the buckets: one per distance when near, logarithmic when far."""
    offset = np.arange(length)[None, :] - np.arange(length)[:, None]
    distance, half, near = np.abs(offset), count // 2, count // 4
    far = near + (half - near) * np.log2(np.maximum(distance, 1) / near) / np.log2(max_distance / near)
    return half * (offset > 0) + np.where(distance < near, distance, np.minimum(far.astype(int), half - 1))


class _Layer(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, use_bias=False, precision="highest", rngs=rngs)
        width, inner = config.d_model, config.num_heads * config.d_kv
        self.heads, self.gated = config.num_heads, config.feed_forward_proj == "gated-gelu"
        self.norm_0, self.norm_1 = (nnx.RMSNorm(width, epsilon=config.layer_norm_epsilon, rngs=rngs) for _ in range(2))
        self.q, self.k, self.v, self.o = *(linear(width, inner) for _ in range(3)), linear(inner, width)
        if self.gated:
            self.wi_0, self.wi_1 = linear(width, config.d_ff), linear(width, config.d_ff)
        else:
            self.wi = linear(width, config.d_ff)
        self.wo = linear(config.d_ff, width)

    def __call__(self, x: jax.Array, mask: jax.Array, bias: jax.Array) -> jax.Array:
        y = self.norm_0(x)
        q, k, v = (project(y).reshape(*x.shape[:2], self.heads, -1) for project in (self.q, self.k, self.v))
        x += self.o(attention(q, k, v, np.ones(bias.shape[1:], bool), mask, bias=bias).reshape(*x.shape[:2], -1))
        y = self.norm_1(x)
        return x + self.wo(nnx.gelu(self.wi_0(y)) * self.wi_1(y) if self.gated else nnx.relu(self.wi(y)))


class T5Encoder(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        self.config = config
        self.words = nnx.Embed(config.vocab_size, config.d_model, rngs=rngs)
        self.distances = nnx.Embed(config.relative_attention_num_buckets, config.num_heads, rngs=rngs)
        self.layers = nnx.List([_Layer(config, rngs) for _ in range(config.num_layers)])
        self.norm = nnx.RMSNorm(config.d_model, epsilon=config.layer_norm_epsilon, rngs=rngs)

    def __call__(self, tokens: jax.Array, mask: jax.Array) -> jax.Array:
        """Ids and their mask `[B, L]` to `[B, L, d_model]`."""
        config = self.config
        buckets = _buckets(
            tokens.shape[1], config.relative_attention_num_buckets, config.relative_attention_max_distance
        )
        x, bias = self.words(tokens), self.distances(jnp.asarray(buckets)).transpose(2, 0, 1)
        for layer in self.layers:
            x = layer(x, mask, bias)
        return self.norm(x)


_HUB_NAMES = {
    r"shared\.weight": "words/embedding",
    r"encoder\.block\.0\.layer\.0\.SelfAttention\.relative_attention_bias\.weight": "distances/embedding",
    r"encoder\.block\.(\d+)\.layer\.(\d)\.layer_norm\.weight": r"layers/\1/norm_\2/scale",
    r"encoder\.block\.(\d+)\.layer\.\d\.\w+\.([qkvo]|w[io]|wi_\d)\.weight": r"layers/\1/\2/kernel",
    r"encoder\.final_layer_norm\.weight": "norm/scale",
}


class FrozenT5:
    """Adds embeddings to tasks, running the encoder once for each distinct instruction."""

    def __init__(self, config: T5Config, weights: Weights) -> None:
        self.config, self.weights = config, jax.device_put(weights)
        blueprint = Blueprint(functools.partial(T5Encoder, config))
        self._encode = jax.jit(lambda weights, tokens, mask: blueprint.bind(weights)(tokens, mask))
        self._known: dict[tuple[int, ...], np.ndarray] = {}

    @classmethod
    def pretrained(cls, model: str) -> "FrozenT5":
        """From a Hub id, or a folder with `config.json` and `model.safetensors`."""
        return cls(T5Config.pretrained(model), read_weights(model, _HUB_NAMES))

    def __call__(self, task: Task) -> Task:
        """The task with `embeddings` `[B, L, d_model]`, and with the mask of the positions that hold one."""
        embeddings = np.zeros((*task.tokens.shape, self.config.d_model), np.float32)
        shown = task.token_mask | (self.config.shows_padding & task.token_mask.any(1, keepdims=True))
        for row, (tokens, mask) in enumerate(zip(task.tokens, task.token_mask, strict=True)):
            if mask.any():
                embeddings[row, shown[row]] = self._embed(tokens, mask, shown[row])
        return task._replace(embeddings=embeddings, token_mask=shown)

    def _embed(self, tokens: np.ndarray, mask: np.ndarray, shown: np.ndarray) -> np.ndarray:
        # One instruction at a time, so that no bit of the result depends on what a resumed run has seen before.
        key = tuple(np.where(mask, tokens, -1)[shown].tolist())
        if (embedding := self._known.pop(key, None)) is None:
            embedding = np.asarray(self._encode(self.weights, (tokens * mask)[None], mask[None]))[0, shown]
            if len(self._known) * len(tokens) * embedding[0].nbytes > _CACHE_BYTES:
                del self._known[next(iter(self._known))]  # the one that has gone unused for longest
        self._known[key] = embedding
        return embedding
