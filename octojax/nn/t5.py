"""T5's encoder (Raffel et al., 2020)."""

import functools
from collections.abc import Mapping
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from octojax.nn.attention import attention
from octojax.schema import Record


class T5Config(Record):
    """The names and defaults are those of a Hub `config.json`."""

    model_type: Literal["t5"] = "t5"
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

    hub_names: ClassVar[Mapping[str, str]] = {
        r"shared\.weight": "words/embedding",
        r"encoder\.block\.0\.layer\.0\.SelfAttention\.relative_attention_bias\.weight": "distances/embedding",
        r"encoder\.block\.(\d+)\.layer\.(\d)\.layer_norm\.weight": r"layers/\1/norm_\2/scale",
        r"encoder\.block\.(\d+)\.layer\.\d\.\w+\.([qkvo]|w[io]|wi_\d)\.weight": r"layers/\1/\2/kernel",
        r"encoder\.final_layer_norm\.weight": "norm/scale",
    }

    @property
    def width(self) -> int:
        return self.d_model

    def build(self, rngs: nnx.Rngs) -> T5Encoder:
        return T5Encoder(self, rngs)


def _buckets(length: int, count: int, max_distance: int) -> np.ndarray:
    """`[length, length]`. Each direction has half of the buckets: one per distance when near, logarithmic when far."""
    offset = np.arange(length)[None, :] - np.arange(length)[:, None]
    distance, half, near = np.abs(offset), count // 2, count // 4
    far = near + (half - near) * np.log2(np.maximum(distance, 1) / near) / np.log2(max_distance / near)
    return half * (offset > 0) + np.where(distance < near, distance, np.minimum(far.astype(int), half - 1))


class _Layer(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, use_bias=False, rngs=rngs)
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
