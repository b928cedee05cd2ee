"""Convolutions that are quick to differentiate on every platform."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.nn.products import product

_convolution = partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))
_FEW_POSITIONS = 2
"""Up to this many for each output channel, a CPU is quicker to copy the patches out and multiply once."""


def downsample(x: jax.Array, kernel: jax.Array, stride: int, dtype: DTypeLike) -> jax.Array:
    """Convolves `[N, H, W, C]` with `[k, k, C, F]` into `[N, H / stride, W / stride, F]`.

    `k` is the stride, or one more, in which case the image is padded with zeros above and to the left.
    """
    x, overlap = x.astype(dtype), len(kernel) - stride
    if sharding.platform() != "cpu":
        return _convolution(x, kernel.astype(dtype), (stride,) * 2, [(overlap, 0)] * 2)

    # Inside a loop, XLA's CPU backend differentiates a convolution some twenty times slower than this product.
    size, height, width, channels = x.shape
    cells = x.reshape(size, height // stride, stride, width // stride, stride * channels)
    if overlap:
        left = jnp.pad(cells[..., :-1, -channels:], [(0, 0), (0, 0), (0, 0), (1, 0), (0, 0)])
        cells = jnp.concatenate([left, cells], axis=-1)
    rows = [cells[:, :, row] for row in range(stride)]
    if overlap:
        rows.insert(0, jnp.pad(rows[-1][:, :-1], [(0, 0), (1, 0), (0, 0), (0, 0)]))
    return _by_patch(jnp.concatenate(rows, axis=-1), kernel, dtype)


def convolve(x: jax.Array, kernel: jax.Array, stride: int, dtype: DTypeLike) -> jax.Array:
    """Convolves `[N, H, W, C]` with `[k, k, C, F]`, padded all round by half of the odd `k` as in PyTorch."""
    if sharding.platform() != "cpu":
        return _centred(x.astype(dtype), kernel.astype(dtype), stride)
    if len(kernel) > 1 and x[..., 0].size > _FEW_POSITIONS * kernel.shape[-1] * stride**2:
        return _centred_on_cpu(x.astype(jnp.float32), kernel.astype(jnp.float32), stride)
    patches = jnp.concatenate(
        [y for row in shifts(x, len(kernel), stride, 1) for y in shifts(row, len(kernel), stride, 2)], -1
    )
    return _by_patch(patches, kernel, dtype)


def shifts(x: jax.Array, size: int, stride: int, axis: int) -> list[jax.Array]:
    """What each place in a centred window of odd `size` holds as it slides along `axis`, with zeros past the ends."""
    padded = jnp.pad(x, [(size // 2,) * 2 if i == axis else (0, 0) for i in range(x.ndim)])
    return [jax.lax.slice_in_dim(padded, start, start + x.shape[axis], stride, axis) for start in range(size)]


def _by_patch(patches: jax.Array, kernel: jax.Array, dtype: DTypeLike) -> jax.Array:
    features = product("ni,io->no", patches.reshape(-1, patches.shape[-1]), kernel.reshape(-1, kernel.shape[-1]), dtype)
    return features.reshape(*patches.shape[:-1], -1)


def _centred(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return _convolution(x, kernel, (stride,) * 2, [(len(kernel) // 2,) * 2] * 2)


def _gradients(stride: int, saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Inside a loop XLA has a quick kernel for one layout alone, and the barriers keep the convolutions in that."""
    (x, kernel), fixed, half = saved, jax.lax.optimization_barrier, len(saved[1]) // 2
    unread = [(size - 1) % stride for size in x.shape[1:3]]
    flipped = fixed(kernel[::-1, ::-1].swapaxes(2, 3))
    of_x = _convolution(g, flipped, (1, 1), [(half, half + n) for n in unread], lhs_dilation=(stride,) * 2)
    if stride == 1:  # shifting one side by columns and the other by rows gives every tap from one product
        columns, rows = (jnp.concatenate(shifts(y, len(kernel), 1, axis), -1) for y, axis in ((x, 2), (g, 1)))
        taps = columns.reshape(-1, columns.shape[-1]).T @ rows.reshape(-1, rows.shape[-1])
        return of_x, taps.reshape(len(kernel), x.shape[-1], len(kernel), -1).transpose(2, 0, 1, 3)[::-1]
    x, g = fixed((x.swapaxes(0, 3), g.transpose(1, 2, 0, 3)))
    of_kernel = _convolution(x, g, (1, 1), [(half, half - n) for n in unread], rhs_dilation=(stride,) * 2)
    return of_x, fixed(of_kernel).transpose(1, 2, 0, 3)


_centred_on_cpu = jax.custom_vjp(_centred, nondiff_argnums=(2,))
_centred_on_cpu.defvjp(lambda x, kernel, stride: (_centred(x, kernel, stride), (x, kernel)), _gradients)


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
