"""Convolutions that are quick to differentiate on every platform."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.nn.products import product


def downsample(x: jax.Array, kernel: jax.Array, stride: int, dtype: DTypeLike) -> jax.Array:
    """Convolves `[N, H, W, C]` with `[k, k, C, F]` into `[N, H / stride, W / stride, F]`.

    `k` is the stride, or one more, in which case the image is padded with zeros above and to the left.
    """
    x, overlap = x.astype(dtype), len(kernel) - stride
    if sharding.platform() != "cpu":
        kernel, padding = kernel.astype(dtype), [(overlap, 0)] * 2
        return jax.lax.conv_general_dilated(
            x, kernel, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    # Inside a loop, XLA's CPU backend differentiates a convolution some twenty times slower than this product.
    size, height, width, channels = x.shape
    cells = x.reshape(size, height // stride, stride, width // stride, stride * channels)
    if overlap:
        left = jnp.pad(cells[..., :-1, -channels:], [(0, 0), (0, 0), (0, 0), (1, 0), (0, 0)])
        cells = jnp.concatenate([left, cells], axis=-1)
    rows = [cells[:, :, row] for row in range(stride)]
    if overlap:
        rows.insert(0, jnp.pad(rows[-1][:, :-1], [(0, 0), (1, 0), (0, 0), (0, 0)]))
    patches = jnp.concatenate(rows, axis=-1)
    features = product("ni,io->no", patches.reshape(-1, patches.shape[-1]), kernel.reshape(-1, kernel.shape[-1]), dtype)
    return features.reshape(*patches.shape[:-1], -1)


def convolve(x: jax.Array, kernel: jax.Array, stride: int, dtype: DTypeLike) -> jax.Array:
    """Convolves `[N, H, W, C]` with `[k, l, C, F]`, padded on both sides by half of the odd kernel as in PyTorch."""
    padding = [(size // 2, size // 2) for size in kernel.shape[:2]]
    return jax.lax.conv_general_dilated(
        x.astype(dtype), kernel.astype(dtype), (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


class Conv(nnx.Module):
    """A square convolution without a bias."""

    def __init__(
        self, inputs: int, outputs: int, side: int, stride: int = 1, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        self.stride, self.dtype = stride, dtype
        self.kernel = nnx.Param(nnx.initializers.he_normal()(rngs.params(), (side, side, inputs, outputs)))

    def __call__(self, x: jax.Array) -> jax.Array:
        """`[N, H, W, inputs]` to `[N, ceil(H / stride), ceil(W / stride), outputs]`."""
        return convolve(x, self.kernel[...], self.stride, self.dtype)
