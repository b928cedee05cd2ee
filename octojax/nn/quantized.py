"""Kernels in 8 or 4 bits, as plain arrays: `LAYER/kernel` becomes `LAYER/kernel_levels` and `LAYER/kernel_scales`."""

import math
from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from octojax.types import Array

KERNEL, LEVELS, SCALES = "/kernel", "/kernel_levels", "/kernel_scales"
TABLES = "vlm/decoder/words/embedding", "vlm/decoder/head/kernel"
"""Held in bfloat16 and not quantized, since their errors would go straight into the logits."""
SMALLEST_GROUP, _GROUP = 16, 32
_SHIFTS = np.arange(28, -1, -4, dtype=np.int32)
"""Each brings one of a word's eight levels to its top."""


class Quantized(NamedTuple):
    levels: Array
    """int8 `[inputs, outputs]`, or int32 `[inputs / 8, outputs]` with eight rows in a word, the first lowest.

    An int4 array would take a whole byte for each level on a CPU.
    """
    scales: Array
    """`[groups, outputs]`, for equal runs of inputs. With 8 bits there is one group."""

    @property
    def bits(self) -> int:
        return 8 if self.levels.dtype.name == "int8" else 4

    @property
    def shape(self) -> tuple[int, int]:
        return self.levels.shape[0] * (1 if self.bits == 8 else len(_SHIFTS)), self.levels.shape[1]

    def nibbles(self) -> list[jax.Array]:
        """With 4 bits: every eighth row of levels, from each of the first eight on."""
        return [self.levels << shift >> 28 for shift in _SHIFTS]

    def scaled(self, rows: jax.Array) -> jax.Array:
        """`[..., outputs]` to float32 `[n, outputs]`, with each group's share of the rows times its scales."""
        groups, outputs = self.scales.shape
        rows = rows.astype(jnp.float32).reshape(groups, -1, outputs)
        return (rows * self.scales[:, None].astype(jnp.float32)).reshape(-1, outputs)

    def matrix(self) -> jax.Array:
        """float32 `[inputs, outputs]`."""
        levels = jnp.asarray(self.levels)
        return self.scaled(levels if self.bits == 8 else levels[:, None] << _SHIFTS[:, None] >> 28)


@partial(jax.jit, static_argnums=1)
def quantize(kernel: Array, bits: int) -> Quantized:
    """To the nearest of evenly spaced levels, which reach a group's largest magnitude."""
    import qwix

    kernel, (inputs, outputs) = kernel.astype(jnp.float32), kernel.shape
    if bits == 8:
        found = qwix.quantize(kernel, jnp.int8, channelwise_axes=[1])
        return Quantized(found.qvalue, found.scale)
    # A group's largest weight matters most. Made negative, it lands exactly on -8, where qwix would put it at 7.5.
    groups = kernel.reshape(-1, math.gcd(inputs, _GROUP), outputs)
    signs = jnp.where(groups.max(1, keepdims=True) > -groups.min(1, keepdims=True), -1.0, 1.0)
    found = qwix.quantize(groups * signs, jnp.int4, channelwise_axes=[0, 2], calibration_method=f"absmax,{7.5 / 8}")
    nibbles = found.qvalue.astype(jnp.int32).reshape(-1, len(_SHIFTS), outputs) & 15
    return Quantized((nibbles << _SHIFTS[::-1, None]).sum(1), (found.scale * signs)[:, 0].astype(jnp.bfloat16))


def shrink(weights: Mapping[str, Array], names: Collection[str], bits: int) -> dict[str, Array]:
    """With the kernels among `names` quantized, and the `TABLES` among them in bfloat16."""
    found = {name: array for name, array in weights.items() if name not in names}
    for name in weights.keys() - found.keys():
        if name in TABLES:
            found[name] = weights[name].astype(jnp.bfloat16)
        else:
            layer = name.removesuffix(KERNEL)
            found[layer + LEVELS], found[layer + SCALES] = quantize(weights[name], bits)
    return jax.block_until_ready(found)  # or the weights of a whole model might queue up


def split(weights: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, Quantized]]:
    """The other weights, and the kernel of each quantized layer."""
    layers = [name.removesuffix(LEVELS) for name in weights if name.endswith(LEVELS)]
    rest = {name: array for name, array in weights.items() if not name.endswith((LEVELS, SCALES))}
    return rest, {layer: Quantized(weights[layer + LEVELS], weights[layer + SCALES]) for layer in layers}


def widen(weights: Mapping[str, Array]) -> dict[str, Array]:
    """The float32 weights that compute the same."""
    rest, kernels = split(weights)
    rest |= {name: rest[name].astype(jnp.float32) for name in TABLES if name in rest}
    return rest | {layer + KERNEL: kernel.matrix() for layer, kernel in kernels.items()}
