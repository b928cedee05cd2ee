"""EfficientNet (Tan and Le, 2019), with a FiLM layer (Perez et al., 2018) after each block as in RT-1."""

import dataclasses
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.models.config.rt1 import EfficientNetConfig, StageConfig
from octojax.nn.convolution import Conv
from octojax.nn.depthwise import Depthwise
from octojax.nn.norms import GroupNorm
from octojax.nn.products import Dense
from octojax.nn.stacking import Stacking
from octojax.nn.towers import FrozenBatchNorm, Tower, batch_norm_names

_Norm = Callable[[int], Callable[[jax.Array], jax.Array]]


class Film(Dense):
    """Scales and shifts each channel by what a condition says. It starts as the identity."""

    def __init__(self, condition: int, channels: int, rngs: nnx.Rngs) -> None:
        super().__init__(condition, 2 * channels, kernel_init=nnx.initializers.zeros, dtype=jnp.float32, rngs=rngs)

    def modulate(self, x: jax.Array, condition: jax.Array) -> jax.Array:
        """`[N, H, W, channels]` and `[N, condition]` to the shape and type of the first."""
        gain, offset = jnp.split(self(condition)[:, None, None], 2, axis=-1)
        return (x * (1 + gain) + offset).astype(x.dtype)


class _Excitation(nnx.Module):
    """Squeeze and excitation (Hu et al., 2018). The kernels are those of 1x1 convolutions."""

    def __init__(self, channels: int, hidden: int, rngs: nnx.Rngs) -> None:
        linear = partial(nnx.LinearGeneral, axis=(1, 2, 3), rngs=rngs)
        self.reduce, self.expand = linear((1, 1, channels), hidden), linear((1, 1, hidden), channels)

    def __call__(self, x: jax.Array) -> jax.Array:
        hidden = nnx.swish(self.reduce(x.mean((1, 2), jnp.float32, keepdims=True)))
        return x * nnx.sigmoid(self.expand(hidden[:, None, None]))[:, None, None].astype(x.dtype)


class _Block(nnx.Module):
    """An inverted bottleneck (MBConv)."""

    def __init__(
        self,
        inputs: int,
        stage: StageConfig,
        stride: int,
        condition: int,
        norm: _Norm,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
    ) -> None:
        inner, pointwise = inputs * stage.expansion, partial(Conv, side=1, dtype=dtype, rngs=rngs)
        self.expand = nnx.Sequential(pointwise(inputs, inner), norm(inner)) if stage.expansion > 1 else None
        self.depthwise = nnx.Sequential(Depthwise(inner, stage.side, stride, rngs), norm(inner))
        self.excitation = _Excitation(inner, max(inputs // 4, 1), rngs)
        self.project = nnx.Sequential(pointwise(inner, stage.channels), norm(stage.channels))
        self.film = Film(condition, stage.channels, rngs) if condition else None
        self.residual = stride == 1 and inputs == stage.channels

    def __call__(self, x: jax.Array, condition: jax.Array, survival: jax.Array) -> jax.Array:
        y = x if self.expand is None else nnx.swish(self.expand(x))
        y = self.project(self.excitation(nnx.swish(self.depthwise(y))))
        y = x + y * survival[:, None, None, None].astype(y.dtype) if self.residual else y
        return sharding.constrain(y if self.film is None else self.film.modulate(y, condition), sharding.ROWS)


def _unit(convolution: str, norm: str, ours: str) -> dict[str, str]:
    return {rf"{convolution}\.weight": f"{ours}/layers/0/kernel", **batch_norm_names(norm, f"{ours}/layers/1")}


_FIRST, _LATER, _OURS = r"blocks\.(0)\.(\d+)\.", r"blocks\.([1-9])\.(\d+)\.", r"stages/\1/\2"


class EfficientNet(Tower):
    """`condition` is the width of FiLM's input, or 0 for no FiLM."""

    additions = ("film",)
    hub_names = {
        **_unit("conv_stem", "bn1", "stem"),
        **_unit(_FIRST + "conv_dw", _FIRST + "bn1", f"{_OURS}/depthwise"),
        **_unit(_FIRST + "conv_pw", _FIRST + "bn2", f"{_OURS}/project"),
        **_unit(_LATER + "conv_pw", _LATER + "bn1", f"{_OURS}/expand"),
        **_unit(_LATER + "conv_dw", _LATER + "bn2", f"{_OURS}/depthwise"),
        **_unit(_LATER + "conv_pwl", _LATER + "bn3", f"{_OURS}/project"),
        r"blocks\.(\d)\.(\d+)\.se\.conv_(\w+)\.weight": rf"{_OURS}/excitation/\3/kernel",
        r"blocks\.(\d)\.(\d+)\.se\.conv_(\w+)\.bias": rf"{_OURS}/excitation/\3/bias",
        **_unit("conv_head", "bn2", "top"),
    }

    def __init__(self, config: EfficientNetConfig, condition: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.source, self.stochastic_depth, self.stacking = config.pretrained, config.stochastic_depth, Stacking()
        norm: _Norm = partial(FrozenBatchNorm, learns=True) if self.source else partial(GroupNorm, groups=1)
        channels, features = config.stem, config.features
        self.stem = nnx.Sequential(Conv(3, channels, 3, 2, dtype=dtype, rngs=rngs), norm(channels))
        self.stages = nnx.List[nnx.List[_Block]]()
        for stage in config.stages:
            starts = [(channels, stage.stride), *[(stage.channels, 1)] * (stage.blocks - 1)]
            blocks = [_Block(inputs, stage, stride, condition, norm, dtype, rngs) for inputs, stride in starts]
            self.stages.append(nnx.List(blocks))
            channels = stage.channels
        self.top = nnx.Sequential(Conv(channels, features, 1, dtype=dtype, rngs=rngs), norm(features))

    @property
    def stacked(self) -> list[_Block]:
        return [block for stage in self.stages for block in list(stage)[1:]]

    def __call__(self, x: jax.Array, condition: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        """`[N, H, W, 3]` and `[N, condition]` to `[N, h, w, features]`. With `keys` `[N]`, blocks are skipped."""
        count = sum(map(len, self.stages))
        survival = jnp.ones((len(x), count))
        if keys is not None and self.stochastic_depth:
            chances = 1 - self.stochastic_depth * np.arange(count) / count
            survival = jax.vmap(lambda key: jax.random.bernoulli(key, chances))(keys) / chances

        def apply(block: _Block, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            x, survival = carry
            return block(x, condition, survival[:, 0]), jnp.roll(survival, -1, axis=1)

        carry = nnx.swish(self.stem(x)), survival
        for first, *rest in self.stages:  # the first changes the shape, which a loop's body can't
            carry = dataclasses.replace(self.stacking, scan=False).run([first], apply, carry)
            carry = self.stacking.run(rest, apply, carry)
        return nnx.swish(self.top(carry[0]))
