"""Matrix products in a chosen precision, and the linear layer made from them."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.nn.lora import Factors
from octojax.nn.quantized import Quantized


def product(subscripts: str, a: jax.Array, b: jax.Array, dtype: DTypeLike) -> jax.Array:
    """`einsum` of two arrays rounded to `dtype`. The result is float32 on a CPU, and `dtype` elsewhere."""
    if sharding.platform() == "cpu" and dtype != jnp.float32:
        return _widening(subscripts, dtype, a.astype(jnp.float32), b.astype(jnp.float32))
    return jnp.einsum(subscripts, a.astype(dtype), b.astype(dtype))


# XLA uses a CPU's bfloat16 instructions only from two narrow inputs to a wide output, and JAX's own derivative of
# that product has a wide input.
@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _widening(subscripts: str, dtype: DTypeLike, a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.einsum(subscripts, a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32)


def _forward(subscripts: str, dtype: DTypeLike, a: jax.Array, b: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return _widening(subscripts, dtype, a, b), (a.astype(dtype), b.astype(dtype))


def _backward(subscripts: str, dtype: DTypeLike, saved: tuple[jax.Array, ...], g: jax.Array) -> tuple[jax.Array, ...]:
    (a, b), (left, right, out) = saved, subscripts.replace("->", ",").split(",")
    return _widening(f"{out},{right}->{left}", dtype, g, b), _widening(f"{left},{out}->{right}", dtype, a, g)


_widening.defvjp(_forward, _backward)


def on_one_cpu() -> bool:
    return sharding.platform() == "cpu" and jax.sharding.get_abstract_mesh().size <= 1


def _widened(kernel: jax.Array | Quantized, x: jax.Array) -> jax.Array:
    """In float32, and not before `x` is there, so that no program holds all of its kernels in that form at once."""
    x, kernel = jax.lax.optimization_barrier((x, kernel))  # or else the work is moved out of a loop
    # A CPU drops barriers before it orders its work, and starts each part as soon as it can. It does wait for this.
    zero = x[0, 0] < x[0, 0] if on_one_cpu() else 0
    if isinstance(kernel, Quantized):
        return kernel._replace(levels=kernel.levels + zero).matrix()
    return kernel.astype(jnp.float32) + zero


# JAX's own derivative would keep each widened kernel until the backward pass.
@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _times_quantized(dtype: DTypeLike, x: jax.Array, kernel: Quantized) -> jax.Array:
    return product("ni,io->no", x, _widened(kernel, x), dtype)


_times_quantized.defvjp(
    lambda dtype, x, kernel: (_times_quantized(dtype, x, kernel), kernel),
    lambda dtype, kernel, g: (product("no,io->ni", g, _widened(kernel, g), dtype).astype(jnp.float32), None),
)


class Dense(nnx.Linear):
    """A linear layer whose product is in `dtype`. It may be given a low-rank `adapter`, and a `quantized` kernel."""

    dtype: jax.typing.DTypeLike
    adapter: Factors | None = None
    quantized: Quantized | None = None

    def __call__(self, inputs: jax.Array, out_sharding: None = None) -> jax.Array:
        return self.some(inputs, slice(None))

    def some(self, inputs: jax.Array, outputs: slice) -> jax.Array:
        """`[..., inputs]` to `[..., n]`. Nothing is computed for the other outputs."""
        kernel = jax.tree.map(lambda x: x[:, outputs], self.quantized or self.kernel[...])
        return self._finish(inputs, self._times(inputs, kernel), outputs)

    def _times(self, inputs: jax.Array, kernel: jax.Array | Quantized) -> jax.Array:
        x = inputs.reshape(-1, self.in_features)
        if isinstance(kernel, Quantized):
            return _times_quantized(self.dtype, x.astype(jnp.float32), kernel)
        if (kernel.dtype, self.dtype) == (jnp.bfloat16, jnp.float32):
            kernel = _widened(kernel, x)
        return product("ni,io->no", x, kernel, self.dtype)

    def _finish(self, inputs: jax.Array, rows: jax.Array, outputs: slice = slice(None)) -> jax.Array:
        if self.adapter is not None:  # never multiplied out, so the kernel's gradient is not computed
            times, (down, up) = partial(product, "ni,io->no", dtype=self.dtype), self.adapter
            rows += times(times(inputs.reshape(-1, self.in_features), down), up[:, outputs])
        rows = rows if self.bias is None else rows + self.bias[...][outputs].astype(rows.dtype)
        return rows.reshape(*inputs.shape[:-1], -1)


def side_by_side(inputs: jax.Array, *layers: Dense) -> list[jax.Array]:
    """The outputs of like layers. Under `tensor` they share a product, so that the input's gradient is summed once."""
    if sharding.axis_size(sharding.TENSOR) == 1 or any(layer.quantized for layer in layers):
        return [layer(inputs) for layer in layers]
    x, kernels = inputs.reshape(-1, inputs.shape[-1]), jnp.stack([layer.kernel[...] for layer in layers], axis=1)
    rows = sharding.constrain(product("ni,ilo->nlo", x, kernels, layers[0].dtype), sharding.ROWS, None, sharding.TENSOR)
    return [layer._finish(inputs, rows[:, i]) for i, layer in enumerate(layers)]
