"""ResNet with basic blocks (He et al., 2016), without its pooling and classifier."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.errors import OctojaxError
from octojax.models.config.resnet import GROUP, ResNetConfig
from octojax.nn.convolution import Conv, downsample, shifts
from octojax.nn.norms import GroupNorm
from octojax.nn.towers import FrozenBatchNorm, Tower, batch_norm_names, imagenet_colours

_PATCH = 4


def _norm(config: ResNetConfig, channels: int) -> GroupNorm | FrozenBatchNorm:
    return GroupNorm(channels, channels // GROUP) if config.norm == "group" else FrozenBatchNorm(channels)


def _pooled(x: jax.Array, axis: int) -> jax.Array:
    """The largest of each three along `axis`, at a stride of 2. `x` follows a ReLU, so zeros serve as padding."""
    x = jnp.pad(x, [(0, size % 2 * (i == axis)) for i, size in enumerate(x.shape)])
    even, odd = jnp.unstack(x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :]), axis=axis + 1)
    return jnp.maximum(jnp.maximum(even, odd), shifts(odd, 3, 1, axis)[0])


class _Block(nnx.Module):
    def __init__(
        self, config: ResNetConfig, inputs: int, outputs: int, stride: int, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        conv = partial(Conv, dtype=dtype, rngs=rngs)
        self.conv1, self.norm1 = conv(inputs, outputs, 3, stride), _norm(config, outputs)
        self.conv2, self.norm2 = conv(outputs, outputs, 3), _norm(config, outputs)
        self.shortcut = nnx.Sequential(conv(inputs, outputs, 1, stride), _norm(config, outputs)) if stride > 1 else None

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.norm2(self.conv2(nnx.relu(self.norm1(self.conv1(x)))))
        return sharding.constrain(nnx.relu(y + (self.shortcut(x) if self.shortcut else x)), sharding.ROWS)


class ResNet(Tower):
    hub_names = {
        r"conv1\.weight": "stem/kernel",
        **batch_norm_names("bn1", "norm"),
        r"layer(\d+)\.(\d+)\.conv(\d)\.weight": r"stages/\1_\2/conv\3/kernel",
        **batch_norm_names(r"layer(\d+)\.(\d+)\.bn(\d)", r"stages/\1_\2/norm\3"),
        r"layer(\d+)\.(\d+)\.downsample\.0\.weight": r"stages/\1_\2/shortcut/layers/0/kernel",
        **batch_norm_names(r"layer(\d+)\.(\d+)\.downsample\.1", r"stages/\1_\2/shortcut/layers/1"),
    }

    def __init__(self, config: ResNetConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.source, self.pooled, inputs = config.pretrained, config.stem == "pooled", config.channels[0]
        side, stride = (7, 2) if self.pooled else (_PATCH, _PATCH)
        self.stem, self.norm = Conv(3, inputs, side, stride, dtype=dtype, rngs=rngs), _norm(config, inputs)
        blocks = {}
        for stage, outputs in enumerate(config.channels, 1):
            for number in range(config.blocks):
                stride = 2 if stage > 1 and not number else 1
                blocks[f"{stage}_{number}"], inputs = _Block(config, inputs, outputs, stride, dtype, rngs), outputs
        self.stages, self.order = nnx.Dict(blocks), tuple(blocks)

    def __call__(self, frames: jax.Array) -> jax.Array:
        """uint8 `[N, height, width, 3]` to features `[N, rows, columns, channels]`."""
        x = imagenet_colours(frames)
        if self.pooled:
            x = _pooled(_pooled(nnx.relu(self.norm(self.stem(x))), axis=1), axis=2)
        else:
            if x.shape[1] % _PATCH or x.shape[2] % _PATCH:
                raise OctojaxError(f"With stem=patches an image's sides are multiples of {_PATCH}, not {x.shape[1:3]}.")
            x = nnx.relu(self.norm(downsample(x, self.stem.kernel[...], _PATCH, self.stem.dtype)))
        for name in self.order:
            x = self.stages[name](x)
        return x
