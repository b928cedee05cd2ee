"""The vision transformers of SigLIP (Zhai et al., 2023) and DINOv2 (Oquab et al., 2023)."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.errors import OctojaxError
from octojax.nn.backbone_config import VisionConfig
from octojax.nn.convolution import downsample
from octojax.nn.dropout import Dropout
from octojax.nn.multihead import FeedForward, MultiHead
from octojax.nn.products import Dense
from octojax.nn.stacking import Stack
from octojax.nn.stored import Stored, find_weights
from octojax.nn.towers import ACTIVATIONS, Tower, imagenet_colours

_LAYER, _OURS = r"encoder\.layers?\.(\d+)\.", r"stack/layers/\1/"
_ATTENTION = _LAYER + r"(?:self_attn|attention)\."
_LINEAR = {
    r"embeddings\.patch_(?:embedding|embeddings\.projection)": "patches",
    **{
        rf"{_ATTENTION}(?:{name[0]}_proj|attention\.{name})": f"{_OURS}attention/{name}"
        for name in ("query", "key", "value")
    },
    _ATTENTION + r"(?:out_proj|output\.dense)": _OURS + "attention/out",
    _LAYER + r"mlp\.fc1": _OURS + "mlp/up",
    _LAYER + r"mlp\.fc2": _OURS + "mlp/down",
}
_NORMS = {
    _LAYER + r"(?:layer_)?norm1": _OURS + "attention_norm",
    _LAYER + r"(?:layer_)?norm2": _OURS + "mlp_norm",
    r"(?:post_)?layernorm": "norm",
}
_OTHERS = {
    r"embeddings\.position_(?:embedding\.weight|embeddings)": "positions",
    r"embeddings\.cls_token": "class_token",
    r"embeddings\.register_tokens": "registers",
    _LAYER + r"layer_scale1\.lambda1": _OURS + "attention_gain",
    _LAYER + r"layer_scale2\.lambda1": _OURS + "mlp_gain",
}
_PACKED = "attention/packed"


def _names(start: str, linear: dict[str, str], norms: dict[str, str], others: dict[str, str]) -> dict[str, str]:
    return {
        **{start + theirs: ours for theirs, ours in others.items()},
        **{rf"{start}{theirs}\.weight": f"{ours}/kernel" for theirs, ours in linear.items()},
        **{rf"{start}{theirs}\.weight": f"{ours}/scale" for theirs, ours in norms.items()},
        **{rf"{start}{theirs}\.bias": f"{ours}/bias" for theirs, ours in (linear | norms).items()},
    }


def timm_names(module: str) -> dict[str, str]:
    """For a tower that lies under this `module` in timm's layout. OpenVLA renames LayerScale's `gamma`."""

    def in_blocks(names: dict[str, str]) -> dict[str, str]:
        return {rf"blocks\.(\d+)\.{re.escape(theirs)}": _OURS + ours for theirs, ours in names.items()}

    linear = {"attn.qkv": _PACKED, "attn.proj": "attention/out", "mlp.fc1": "mlp/up", "mlp.fc2": "mlp/down"}
    gains = {"ls1.scale_factor": "attention_gain", "ls2.scale_factor": "mlp_gain"}
    return _names(
        re.escape(f"{module}."),
        in_blocks(linear) | {r"patch_embed\.proj": "patches"},
        in_blocks({"norm1": "attention_norm", "norm2": "mlp_norm"}) | {"norm": "norm"},
        in_blocks(gains) | {"pos_embed": "positions", "cls_token": "class_token", "reg_token": "registers"},
    )


def _bicubic(old: int, new: int) -> np.ndarray:
    """`[new, old]`: PyTorch's resampling without antialiasing, whose kernel is sharper than JAX's."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75
    weights = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4))
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)


class _Patches(nnx.Module):
    def __init__(self, side: int, width: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (side, side, 3, width)))
        self.bias, self.side, self.dtype = nnx.Param(jnp.zeros(width)), side, dtype

    def __call__(self, x: jax.Array) -> jax.Array:
        """What is left over below and to the right is not seen, as in SigLIP's own 384 pixels by 14."""
        height, width = (size - size % self.side for size in x.shape[1:3])
        return downsample(x[:, :height, :width], self.kernel[...], self.side, self.dtype) + self.bias[...]


class _Layer(nnx.Module):
    def __init__(self, config: VisionConfig, condition: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        width, gains = config.hidden_size, config.model_type != "siglip"
        self.attention = MultiHead(width, config.num_attention_heads, dtype=dtype, rngs=rngs)
        self.mlp = FeedForward(width, config.intermediate_size, ACTIVATIONS[config.hidden_act], dtype=dtype, rngs=rngs)
        self.attention_norm, self.mlp_norm = _norm(config, rngs), _norm(config, rngs)
        self.attention_gain, self.mlp_gain = (nnx.Param(jnp.ones(width)) if gains else None for _ in range(2))
        zeros = nnx.initializers.zeros
        self.film = Dense(condition, 2 * width, kernel_init=zeros, dtype=dtype, rngs=rngs) if condition else None

    def __call__(self, x: jax.Array, drop: Dropout, condition: jax.Array | None) -> jax.Array:
        def scaled(y: jax.Array, gain: nnx.Param | None) -> jax.Array:
            return y if gain is None else y * gain[...]

        y = self.attention_norm(x)
        x += scaled(self.attention(y, y, y, jnp.ones(x.shape[:2], bool), drop), self.attention_gain)
        if self.film is not None and condition is not None:
            gain, offset = jnp.split(self.film(condition)[:, None], 2, axis=-1)
            x += x * gain + offset
        return x + scaled(self.mlp(self.mlp_norm(x), drop), self.mlp_gain)


def _norm(config: VisionConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.hidden_size, epsilon=config.layer_norm_eps, use_fast_variance=False, rngs=rngs)


class VisionTower(Tower):
    """Holds no layer past the one whose output it gives, and not SigLIP's pooling head.

    With a `condition` of that width, each layer gains FiLM (Perez et al., 2018), which starts as the identity.
    """

    additions = ("film",)
    hub_names = _names(r"(?:model\.)?(?:vision_tower\.)?(?:vision_model\.)?", _LINEAR, _NORMS, _OTHERS)

    def __init__(self, config: VisionConfig, condition: int = 0, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        def learned(*shape: int) -> nnx.Param:
            return nnx.Param(0.02 * jax.random.normal(rngs.params(), (*shape, config.hidden_size)))

        self.source, self.kind, self.side = config.pretrained, config.model_type, config.image_size // config.patch_size
        self.patches, dino = _Patches(config.patch_size, config.hidden_size, dtype, rngs), self.kind != "siglip"
        self.timm, self.colours = config.timm_module, config.colours
        placed = dino and not self.timm  # timm's class token holds its own position
        self.positions = learned(1, placed + self.side**2) if dino or self.timm else learned(self.side**2)
        self.class_token = learned(1, 1) if dino else None
        self.registers = learned(1, config.num_register_tokens) if config.num_register_tokens else None
        self.stack = Stack([_Layer(config, condition, dtype, rngs) for _ in range(config.depth)])
        self.norm = _norm(config, rngs) if config.output_layer is None else None
        later = (f"stack/layers/{layer}/" for layer in range(config.depth, config.num_hidden_layers))
        self.omissions = () if self.norm else ("norm/", *later)

    def find(self) -> dict[str, Stored]:
        if not self.timm:
            return super().find()
        found = find_weights(str(self.source), timm_names(self.timm))
        for name in [name for name in found if _PACKED in name and found[name].shape[-1] % 3 == 0]:
            width = (packed := found.pop(name)).shape[-1] // 3
            for number, part in enumerate(("query", "key", "value")):
                found[name.replace(_PACKED, f"attention/{part}")] = packed.piece(-1, number * width, width)
        return found

    def _normalized(self, frames: jax.Array) -> jax.Array:
        if self.colours:
            return (frames / 255 - np.array(self.colours[0], "f")) / np.array(self.colours[1], "f")
        return frames / 127.5 - 1 if self.kind == "siglip" else imagenet_colours(frames)

    def _positions(self, rows: int, columns: int) -> jax.Array:
        grid = self.positions[..., -(self.side**2) :, :].reshape(self.side, self.side, -1)
        if (rows, columns) == grid.shape[:2]:
            return grid
        if self.kind == "dinov2_with_registers":
            return jax.image.resize(grid, (rows, columns, grid.shape[-1]), "cubic")
        down, across = map(partial(_bicubic, self.side), (rows, columns))
        return jnp.einsum("ya,xb,abw->yxw", down, across, grid, precision="highest")

    def __call__(self, frames: jax.Array, condition: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        """uint8 RGB `[B, H, W, 3]` to patches `[B, rows, columns, width]` and the other tokens `[B, N, width]`.

        Those are DINOv2's class token and then its registers.
        """
        if frames.dtype != np.uint8 or frames.shape[3:] != (3,) or min(frames.shape[1:3]) < self.patches.side:
            raise OctojaxError(
                f"Frames must be uint8 RGB [B, H, W, 3] of {self.patches.side} pixels a side or more, "
                f"and these are {frames.dtype} {list(frames.shape)}. The tower normalizes them itself."
            )
        grid = self.patches(self._normalized(frames))
        grid += self._positions(*grid.shape[1:3])
        own = 0 if self.timm or self.class_token is None else self.positions[:, :1]
        first = [] if self.class_token is None else [self.class_token[...] + own]
        first += [] if self.registers is None else [self.registers[...]]
        patches = grid.reshape(len(grid), -1, grid.shape[-1])
        x = jnp.concatenate([*(y.repeat(len(grid), 0) for y in first), patches], 1)
        x = self.stack(x, Dropout(0, None), condition)
        others, patches = jnp.split(self.norm(x) if self.norm else x, [x.shape[1] - patches.shape[1]], axis=1)
        return patches.reshape(grid.shape), others
