"""BERT (Devlin et al., 2019), which is the architecture of most sentence encoders."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from flax import nnx

from octojax.errors import OctojaxError
from octojax.nn.dropout import Dropout
from octojax.nn.multihead import FeedForward, MultiHead
from octojax.schema import Record

_LAYER = r"encoder\.layer\.(\d+)\."
_LINEAR = {
    _LAYER + r"attention\.self\.(query|key|value)": r"layers/\1/attention/\2",
    _LAYER + r"attention\.output\.dense": r"layers/\1/attention/out",
    _LAYER + r"intermediate\.dense": r"layers/\1/mlp/up",
    _LAYER + r"output\.dense": r"layers/\1/mlp/down",
}
_NORMS = {
    r"embeddings\.LayerNorm": "norm",
    _LAYER + r"attention\.output\.LayerNorm": r"layers/\1/attention_norm",
    _LAYER + r"output\.LayerNorm": r"layers/\1/mlp_norm",
}
_NAMES = {
    r"embeddings\.(word|position|token_type)_embeddings\.weight": r"\1s/embedding",
    **{rf"{theirs}\.weight": f"{ours}/kernel" for theirs, ours in _LINEAR.items()},
    **{rf"{theirs}\.(?:weight|gamma)": f"{ours}/scale" for theirs, ours in _NORMS.items()},
    **{rf"{theirs}\.(?:bias|beta)": f"{ours}/bias" for theirs, ours in (_LINEAR | _NORMS).items()},
}


class BertConfig(Record):
    """The names and defaults are those of a Hub `config.json`."""

    model_type: Literal["bert"] = "bert"
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False

    shows_padding: ClassVar[bool] = False
    hub_names: ClassVar[Mapping[str, str]] = {rf"(?:bert\.)?{theirs}": ours for theirs, ours in _NAMES.items()}

    @property
    def width(self) -> int:
        return self.hidden_size

    def build(self, rngs: nnx.Rngs) -> BertEncoder:
        return BertEncoder(self, rngs)


class _Layer(nnx.Module):
    def __init__(self, config: BertConfig, rngs: nnx.Rngs) -> None:
        width, gelu = config.width, partial(nnx.gelu, approximate=False)
        self.attention = MultiHead(width, config.num_attention_heads, dtype=jnp.float32, rngs=rngs)
        self.mlp = FeedForward(width, config.intermediate_size, gelu, dtype=jnp.float32, rngs=rngs)
        self.attention_norm, self.mlp_norm = (
            nnx.LayerNorm(width, epsilon=config.layer_norm_eps, rngs=rngs) for _ in range(2)
        )

    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        nothing = Dropout(0, None)
        x = self.attention_norm(x + self.attention(x, x, x, mask, nothing))
        return self.mlp_norm(x + self.mlp(x, nothing))


class BertEncoder(nnx.Module):
    def __init__(self, config: BertConfig, rngs: nnx.Rngs) -> None:
        sizes = config.vocab_size, config.max_position_embeddings, config.type_vocab_size
        self.words, self.positions, self.token_types = (nnx.Embed(size, config.width, rngs=rngs) for size in sizes)
        self.norm = nnx.LayerNorm(config.width, epsilon=config.layer_norm_eps, rngs=rngs)
        self.layers = nnx.List([_Layer(config, rngs) for _ in range(config.num_hidden_layers)])

    def __call__(self, tokens: jax.Array, mask: jax.Array) -> jax.Array:
        """Ids and their mask `[B, L]` to `[B, L, hidden_size]`."""
        if (length := tokens.shape[1]) > (most := self.positions.num_embeddings):
            raise OctojaxError(
                f"The text encoder reads {most} tokens, and prompts have {length}. Lower data.language.max_tokens."
            )
        x = self.norm(self.words(tokens) + self.positions.embedding[:length] + self.token_types.embedding[0])
        for layer in self.layers:
            x = layer(x, mask)
        return x
