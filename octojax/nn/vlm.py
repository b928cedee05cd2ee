"""Vision towers that speak into a language model, as in SmolVLM, PaliGemma and OpenVLA."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh
from jax.typing import DTypeLike

from octojax.errors import OctojaxError
from octojax.nn.backbone_config import BackboneConfig, LanguageConfig, VisionConfig, VlmConfig, backbone_config
from octojax.nn.llama import LanguageModel
from octojax.nn.products import Dense
from octojax.nn.tokens import Tokens
from octojax.nn.towers import ACTIVATIONS, Tower
from octojax.nn.vit import VisionTower
from octojax.nn.weights import Blueprint

_LINEAR = {
    r"(?:model\.)?(?:connector\.modality_projection\.proj|multi_modal_projector\.linear)": "layers/0",
    **{rf"projector\.fc{number + 1}": f"layers/{number}" for number in range(3)},
}


def in_order(embeddings: jax.Array, valid: jax.Array, prefix: int = 0) -> Tokens:
    """Tokens that see those before them. The first `prefix` also see each other."""
    tokens = Tokens.group(embeddings, valid, 0)
    return tokens._replace(block=np.maximum(np.arange(embeddings.shape[1]) + 1 - prefix, 0))


def place(text: jax.Array, slots: jax.Array, embeddings: jax.Array) -> jax.Array:
    """`text` `[B, N, width]` with a row's `embeddings` `[B, M, width]` in turn where `slots` `[B, N]` is true.

    A row may leave its last embeddings unused. Slots past the last are not numbers.
    """
    taken = jnp.take_along_axis(embeddings, jnp.where(slots, slots.cumsum(1) - 1, 0)[..., None], axis=1, mode="fill")
    return jnp.where(slots[..., None], taken, text)


def _rescaled(frames: jax.Array, old: int, new: int) -> jax.Array:
    if old == new:
        return frames
    shape = len(frames), *(size // old * new for size in frames.shape[1:3]), 3
    return jax.image.resize(frames, shape, "linear").round().astype(jnp.uint8)


class Projector(Tower):
    hub_names = {
        rf"{theirs}\.{name}": f"{ours}/{part}"
        for theirs, ours in _LINEAR.items()
        for name, part in (("weight", "kernel"), ("bias", "bias"))
    }

    def __init__(self, config: VlmConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.source, self.side, self.centred = config.pretrained, config.scale_factor, config.centred
        inputs = sum(tower.hidden_size for tower in config.vision) * self.side**2
        widths = pairwise([inputs, *config.projector, config.language.hidden_size])
        self.layers = nnx.List(
            [Dense(*ends, use_bias=config.projector_bias, dtype=dtype, rngs=rngs) for ends in widths]
        )

    def __call__(self, patches: jax.Array) -> jax.Array:
        """`[B, rows, columns, features]` to `[B, rows * columns / side**2, width]`."""
        (size, rows, columns, features), side = patches.shape, self.side
        if rows % side or columns % side:
            raise OctojaxError(f"Frames of {rows} x {columns} patches don't make squares of {side}. Resize them.")
        patches = patches - patches.mean((1, 2), keepdims=True) if self.centred else patches
        squares = patches.reshape(size, rows // side, side, columns // side, side * features).swapaxes(2, 3)
        x = self.layers[0](squares.reshape(size, -1, side**2 * features))
        for layer in list(self.layers)[1:]:
            x = layer(ACTIVATIONS["gelu"](x))
        return x


class Vlm(nnx.Module):
    def __init__(self, config: VlmConfig, film: bool = False, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        condition = config.language.hidden_size * film
        self.vision = nnx.List([VisionTower(tower, condition, dtype=dtype, rngs=rngs) for tower in config.vision])
        self.projector = Projector(config, dtype=dtype, rngs=rngs)
        self.decoder = LanguageModel(config.language, dtype=dtype, rngs=rngs)
        self.image_token, self.prefix_lm = config.image_token, config.prefix_lm

    def see(self, frames: jax.Array, condition: jax.Array | None = None) -> jax.Array:
        """uint8 RGB `[B, images, H, W, 3]` to the embeddings `[B, M, width]` of one image after another.

        `condition` `[B, width]` is for FiLM. Each tower gets frames of the size that gives it the last one's patches.
        """
        if frames.ndim != 5:
            raise OctojaxError(f"Frames must be [B, images, H, W, 3], and these are {list(frames.shape)}.")
        flat, side = frames.reshape(-1, *frames.shape[2:]), self.vision[-1].patches.side
        condition = None if condition is None else condition.repeat(frames.shape[1], 0)
        patches = [tower(_rescaled(flat, side, tower.patches.side), condition)[0] for tower in self.vision]
        embeddings = self.projector(jnp.concatenate(patches, -1))
        return embeddings.reshape(len(frames), -1, embeddings.shape[-1])

    def read(self, ids: jax.Array, valid: jax.Array, frames: jax.Array, prompt: int | None = None) -> Tokens:
        """Ids and their mask `[B, N]`, with the `frames` at the image tokens. After `prompt` ids comes an answer.

        A row whose image tokens are not those of a whole number of its frames is not numbers.
        """
        seen, slots = self.see(frames), (ids == self.image_token) & valid
        x = place(self.decoder.embed(jnp.where(slots | ~valid, 0, ids)), slots, seen)
        x = jnp.where(slots.sum(1)[:, None, None] % (seen.shape[1] // frames.shape[1]), jnp.nan, x)
        return in_order(x, valid, self.prefix_lm * (ids.shape[1] if prompt is None else prompt))


def backbone_blueprint(config: BackboneConfig, dtype: DTypeLike = jnp.float32) -> Blueprint[Any]:
    kind = {VisionConfig: VisionTower, LanguageConfig: LanguageModel, VlmConfig: Vlm}[type(config)]
    return Blueprint(lambda rngs: kind(config, dtype=dtype, rngs=rngs))


def load_backbone(model: str | BackboneConfig, dtype: DTypeLike = jnp.float32, mesh: Mesh | None = None) -> Any:
    """The `VisionTower`, `LanguageModel` or `Vlm` of a Hub id or a folder, for inference with products in `dtype`."""
    blueprint = backbone_blueprint(backbone_config(model) if isinstance(model, str) else model, dtype)
    weights = blueprint.towers(blueprint.shapes, mesh, narrow=True)
    if missing := blueprint.shapes.keys() - weights.keys():
        raise OctojaxError(f"Nothing gives the backbone's {min(missing)}. Set `pretrained` in each part of its config.")
    return blueprint.bind({name: jnp.asarray(weights.pop(name)) for name in blueprint.shapes})
