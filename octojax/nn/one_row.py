"""The product of one row and a narrow matrix, which a CPU does about as fast as it can read the matrix.

XLA's own first widens the whole matrix, and then reads several times as many bytes for every token that is decoded.
"""

import jax
import jax.numpy as jnp

from octojax.nn.products import Dense, on_one_cpu
from octojax.nn.quantized import Quantized

_FOLDS = 8


def suits(x: jax.Array, matrix: jax.Array | Quantized) -> bool:
    narrow = isinstance(matrix, Quantized) or matrix.dtype == jnp.bfloat16
    return narrow and on_one_cpu() and x.size == x.shape[-1] and x.size % _FOLDS == 0


def _folded(x: jax.Array, matrix: jax.Array, axis: int) -> jax.Array:
    """Written out, the sum is one loop that widens each number as it is read."""
    pieces = zip(jnp.split(jnp.expand_dims(x, 1 - axis), _FOLDS, axis), jnp.split(matrix, _FOLDS, axis), strict=True)
    return jnp.asarray(sum(a * b.astype(jnp.float32) for a, b in pieces))


def one_row(x: jax.Array, matrix: jax.Array | Quantized, axis: int) -> jax.Array:
    """`[inputs]` to float32 `[outputs]`. The inputs run along the matrix's `axis`."""
    x, matrix = jax.lax.optimization_barrier((x, matrix))  # or else the widening is moved out of the decoding loop
    if not isinstance(matrix, Quantized):
        folded = _folded(x, matrix, axis)
    elif matrix.bits == 8:
        folded = matrix.scaled(_folded(x, matrix.levels, axis))
    else:
        pairs = zip(jnp.split(x.reshape(-1, _FOLDS), _FOLDS, 1), matrix.nibbles(), strict=True)
        folded = matrix.scaled(jnp.asarray(sum(a * b.astype(jnp.float32) for a, b in pairs)))
    return jnp.tensordot(jnp.ones(x.size // _FOLDS), folded, (0, axis))


class DecodingDense(Dense):
    def _times(self, inputs: jax.Array, kernel: jax.Array | Quantized) -> jax.Array:
        return one_row(inputs.ravel(), kernel, 0)[None] if suits(inputs, kernel) else super()._times(inputs, kernel)
