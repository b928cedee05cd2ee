"""The decoder of Llama (Touvron et al., 2023) and Gemma (Gemma Team, 2024), under any mask that `Tokens` gives."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.nn.attention import attention
from octojax.nn.backbone_config import LanguageConfig
from octojax.nn.cache import Cache, Memory
from octojax.nn.one_row import DecodingDense, one_row, suits
from octojax.nn.products import Dense, product, side_by_side
from octojax.nn.rotary import Turns, rotated, turns_at
from octojax.nn.stacking import Stacking
from octojax.nn.stored import Stored
from octojax.nn.tokens import SHARED, Tokens
from octojax.nn.towers import ACTIVATIONS, Tower

_MODEL = r"(?:model\.(?:text_model\.|language_model\.)?|language_model\.(?:model\.)?)?"
_LAYER = _MODEL + r"layers\.(\d+)\."


class RmsNorm(nnx.Module):
    """Gemma stores its scale less one. An `adaptive` one gets a scale, a shift and a gate from a condition."""

    def __init__(self, config: LanguageConfig, adaptive: bool = False, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.epsilon, self.offset, width = config.rms_norm_eps, float(config.model_type == "gemma"), config.hidden_size
        self.scale = None if adaptive else nnx.Param(jnp.ones(width) - self.offset)
        zeros = nnx.initializers.zeros
        self.modulation = Dense(width, 3 * width, kernel_init=zeros, dtype=dtype, rngs=rngs) if adaptive else None

    def __call__(self, x: jax.Array, condition: jax.Array | None = None) -> tuple[jax.Array, jax.Array | float]:
        """`[B, ..., width]` and `[B, 1, width]` to the same shape, and the gate of the branch that it feeds."""
        x *= jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + self.epsilon)
        if self.scale is not None:
            return x * (self.scale[...] + self.offset), 1.0
        assert self.modulation is not None
        assert condition is not None
        scale, shift, gate = jnp.split(self.modulation(condition).astype(jnp.float32), 3, axis=-1)
        return x * (1 + scale) + shift, gate


class View(NamedTuple):
    """Where N tokens stand, and which of K keys they see. The last N keys are their own."""

    turns: Turns
    visible: np.ndarray  # [N, K]
    valid: jax.Array  # [B, K]


class Layer(nnx.Module):
    """Layers of several widths can share attention, if their heads agree."""

    def __init__(self, config: LanguageConfig, adaptive: bool = False, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        linear = partial(DecodingDense, use_bias=False, dtype=dtype, rngs=rngs)
        width, hidden, self.size = config.hidden_size, config.intermediate_size, config.head_size
        queries, keys = config.num_attention_heads * self.size, config.key_heads * self.size
        self.attention_norm, self.mlp_norm = (RmsNorm(config, adaptive, dtype=dtype, rngs=rngs) for _ in range(2))
        self.query, self.key, self.value = (linear(width, outputs) for outputs in (queries, keys, keys))
        self.gate, self.up, self.down = linear(width, hidden), linear(width, hidden), linear(hidden, width)
        self.out, self.activation = linear(queries, width), ACTIVATIONS[config.hidden_act]

    def project(self, x: jax.Array, turns: Turns, condition: jax.Array | None = None) -> tuple[jax.Array, Memory]:
        """`[B, N, width]` to scaled queries `[B, N, heads, size]`, and keys and values, which may have fewer heads."""

        def split(y: jax.Array) -> jax.Array:
            divisible = y.shape[-1] // self.size % sharding.axis_size(sharding.TENSOR) == 0
            y = y.reshape(*y.shape[:2], -1, self.size)
            return sharding.constrain(y, sharding.ROWS, None, sharding.TENSOR if divisible else None)

        y, _ = self.attention_norm(sharding.constrain(x, sharding.ROWS), condition)
        query, key, value = map(split, (self.query(y), *side_by_side(y, self.key, self.value)))
        return rotated(query * self.size**-0.5, turns), (rotated(key, turns), value)

    def finish(self, x: jax.Array, mixed: jax.Array, condition: jax.Array | None = None) -> jax.Array:
        """The output `[B, N, width]`, from the input and from what attention gave its queries."""
        x += self.attention_norm(x, condition)[1] * self.out(mixed.reshape(*x.shape[:2], -1))
        y, opening = self.mlp_norm(x, condition)
        gate, up = side_by_side(y, self.gate, self.up)
        hidden = sharding.constrain(self.activation(gate) * up, sharding.ROWS, None, sharding.TENSOR)
        return sharding.constrain(x + opening * self.down(hidden), sharding.ROWS)

    def __call__(
        self,
        x: jax.Array,
        view: View,
        outputs: slice = slice(None),
        earlier: Memory | None = None,
        condition: jax.Array | None = None,
    ) -> tuple[jax.Array, Memory]:
        """What `[B, N, width]` become at `outputs`, and their own keys and values, which come after any `earlier`."""
        query, own = self.project(x, view.turns, condition)
        keys, values = (jnp.concatenate(pair, 1) for pair in zip(earlier, own, strict=True)) if earlier else own
        mixed = attention(query[:, outputs], keys, values, view.visible[outputs], view.valid)
        return self.finish(x[:, outputs], mixed, condition), own


def positions(tokens: Tokens) -> jax.Array:
    """`[B, N]`: the number of valid tokens before each, so that neither padding nor another branch moves it."""
    branches = np.unique(tokens.branch)
    counts = [(tokens.valid & np.isin(tokens.branch, (SHARED, branch))).cumsum(1) for branch in branches]
    return jnp.select([tokens.branch == branch for branch in branches], counts) - 1


class LanguageModel(Tower):
    hub_names = {
        _MODEL + r"embed_tokens\.weight": "words/embedding",
        **{
            rf"{_LAYER}self_attn\.{name[0]}_proj\.weight": rf"layers/\1/{name}/kernel"
            for name in ("query", "key", "value", "out")
        },
        _LAYER + r"mlp\.(gate|up|down)_proj\.weight": r"layers/\1/\2/kernel",
        _LAYER + r"input_layernorm\.weight": r"layers/\1/attention_norm/scale",
        _LAYER + r"post_attention_layernorm\.weight": r"layers/\1/mlp_norm/scale",
        _MODEL + r"norm\.weight": "norm/scale",
        r"(?:language_model\.)?lm_head\.weight": "head/kernel",
    }

    def __init__(self, config: LanguageConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        width, tied = config.hidden_size, config.tie_word_embeddings
        self.source, self.dtype, self.omissions = config.pretrained, dtype, ("head/",) * tied
        self.words = nnx.Embed(config.vocab_size, width, rngs=rngs)
        self.gain = width**0.5 if config.model_type == "gemma" else 1.0
        self.layers = nnx.List([Layer(config, dtype=dtype, rngs=rngs) for _ in range(config.num_hidden_layers)])
        self.norm, self.stacking = RmsNorm(config, dtype=dtype, rngs=rngs), Stacking()
        self.head = None if tied else DecodingDense(width, config.vocab_size, use_bias=False, dtype=dtype, rngs=rngs)
        self.size, self.base, self.unused_rows = config.head_size, config.rope_theta, config.unused_rows

    def find(self) -> dict[str, Stored]:
        found, rows = super().find(), self.words.num_embeddings
        for name, axis in (("words/embedding", 0), ("head/kernel", -1)):
            if name in found and found[name].shape[axis] == rows + self.unused_rows > rows:
                found[name] = found[name].piece(axis, 0, rows)
        return found

    @property
    def stacked(self) -> list[Layer]:
        return list(self.layers)[:-1]

    def embed(self, ids: jax.Array) -> jax.Array:
        """`[...]` to `[..., width]`."""
        return jnp.take(self.words.embedding[...], ids, axis=0).astype(jnp.float32) * self.gain

    def logits(self, x: jax.Array, ids: slice = slice(None)) -> jax.Array:
        """Outputs `[..., width]` to float32 `[..., vocabulary]`, or to the logits of these `ids` alone."""
        if self.head:
            return self.head.some(x, ids).astype(jnp.float32)
        rows, table = x.reshape(-1, x.shape[-1]), self.words.embedding[...][ids]
        rows = one_row(x.ravel(), table, 1) if suits(x, table) else product("ni,oi->no", rows, table, self.dtype)
        return rows.reshape(*x.shape[:-1], -1).astype(jnp.float32)

    def view(self, tokens: Tokens) -> View:
        return View(turns_at(positions(tokens), self.size, self.base), tokens.visibility(), tokens.valid)

    def __call__(self, tokens: Tokens, outputs: slice = slice(None)) -> jax.Array:
        """The outputs `[B, n, width]` at these positions. The last layer computes nothing for the others."""
        view, x = self.view(tokens), tokens.embeddings.astype(jnp.float32)
        x = self.stacking.run(self.stacked, lambda layer, x: layer(x, view)[0], x)
        return self.norm(self.layers[-1](x, view, outputs)[0])[0]

    def begin(self, tokens: Tokens, room: int) -> tuple[jax.Array, Cache]:
        """The output `[B, width]` at each row's last valid token, and a cache with `room` for more of its branch."""
        turns, visible, _ = self.view(tokens)
        x, memories, kept = tokens.embeddings.astype(jnp.float32), [], tokens.valid & visible[-1]
        last = np.arange(len(x))[:, None], (kept * np.arange(x.shape[1])).argmax(1, keepdims=True)
        for layer in self.layers:
            query, memory = layer.project(x, turns)
            if layer is self.layers[-1]:
                x, query, visible = x[last], query[last], visible[-1:]
            x = layer.finish(x, attention(query, *memory, visible, tokens.valid))
            memories.append(memory)
        return self.norm(x[:, 0])[0], Cache.of(memories, kept, room)

    def extend(self, x: jax.Array, cache: Cache) -> tuple[jax.Array, Cache]:
        """The output `[B, width]` for one more embedding `[B, width]`. It is not numbers if the cache is full."""
        x, valid, memories = x[:, None], cache.valid.at[:, cache.filled].set(True), []
        turns = turns_at(cache.valid.sum(1, keepdims=True), self.size, self.base)
        for number, layer in enumerate(self.layers):
            query, new = layer.project(x, turns)
            memories.append(cache.written(number, new))
            x = layer.finish(x, attention(query, *memories[-1], np.ones((1, valid.shape[1]), bool), valid))
        x = jnp.where(cache.filled < valid.shape[1], x[:, 0], jnp.nan)
        return self.norm(x)[0], cache.after(memories, valid)
