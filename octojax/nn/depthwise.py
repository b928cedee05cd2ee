"""A convolution of each channel by itself, which is quick to differentiate on every platform."""

import itertools

import jax
import jax.numpy as jnp
from flax import nnx

from octojax import sharding


def _grouped(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding, numbers = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x, kernel.astype(x.dtype), (stride,) * 2, padding, dimension_numbers=numbers, feature_group_count=x.shape[-1]
    )


def _padded(x: jax.Array, side: int) -> jax.Array:
    return jnp.pad(x, [(0, 0), *[(side // 2,) * 2] * 2, (0, 0)])


def _shifted(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padded, (_, height, width, _) = _padded(x, len(kernel)), x.shape
    taps = itertools.product(range(len(kernel)), repeat=2)
    first, *rest = (padded[:, i : i + height : stride, j : j + width : stride] * kernel[i, j, 0] for i, j in taps)
    return sum(rest, first)


def _gradients(stride: int, saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    """JAX's own would keep a copy of the input for each place in the kernel."""
    (x, kernel), side, fixed = saved, len(saved[1]), jax.lax.optimization_barrier
    gaps = [(0, (size - 1) % stride, stride - 1) for size in x.shape[1:3]]
    of_x = _shifted(fixed(jax.lax.pad(g, 0.0, [(0, 0, 0), *gaps, (0, 0, 0)])), kernel[::-1, ::-1], 1)
    padded = fixed(_padded(x, side))

    def of_tap(tap: jax.Array) -> jax.Array:
        moved = jax.lax.dynamic_slice(padded, (0, tap // side, tap % side, 0), x.shape)
        return (moved[:, ::stride, ::stride] * g).sum((0, 1, 2))

    return of_x, jax.lax.map(of_tap, jnp.arange(side * side)).reshape(kernel.shape)


_on_cpu = jax.custom_vjp(_shifted, nondiff_argnums=(2,))
_on_cpu.defvjp(lambda x, kernel, stride: (_shifted(x, kernel, stride), (x, kernel)), _gradients)


class Depthwise(nnx.Module):
    """Square, without a bias, and padded all round by half of the odd kernel as in PyTorch."""

    def __init__(self, channels: int, side: int, stride: int, rngs: nnx.Rngs) -> None:
        self.stride = stride
        self.kernel = nnx.Param(nnx.initializers.he_normal()(rngs.params(), (side, side, 1, channels)))

    def __call__(self, x: jax.Array) -> jax.Array:
        """`[N, H, W, channels]` to `[N, ceil(H / stride), ceil(W / stride), channels]`."""
        return (_on_cpu if sharding.platform() == "cpu" else _grouped)(x, self.kernel[...], self.stride)
