"""The product of one row and a bfloat16 matrix, which a CPU does as fast as it can read the matrix.

XLA's own first widens the whole matrix, and then reads twice as many bytes for every token that is decoded.
"""

import jax
import jax.numpy as jnp

from octojax import sharding
from octojax.nn.products import Dense

_FOLDS = 8


def suits(x: jax.Array, matrix: jax.Array) -> bool:
    alone = sharding.platform() == "cpu" and jax.sharding.get_abstract_mesh().size <= 1
    return alone and x.size == x.shape[-1] and x.size % _FOLDS == 0 and matrix.dtype == jnp.bfloat16


def one_row(x: jax.Array, matrix: jax.Array, axis: int) -> jax.Array:
    """`[inputs]` to float32 `[outputs]`. The inputs run along the matrix's `axis`."""
    x, matrix = jax.lax.optimization_barrier((x, matrix))  # or else the widening is moved out of the decoding loop
    # Written out, the sum is one loop that widens each number as it is read.
    pieces = zip(jnp.split(jnp.expand_dims(x, 1 - axis), _FOLDS, axis), jnp.split(matrix, _FOLDS, axis), strict=True)
    folded = sum(a * b.astype(jnp.float32) for a, b in pieces)
    return jnp.tensordot(jnp.ones(x.size // _FOLDS), folded, (0, axis))


class DecodingDense(Dense):
    def __call__(self, inputs: jax.Array, out_sharding: None = None) -> jax.Array:
        if not suits(inputs, kernel := self.kernel[...]):
            return super().__call__(inputs)
        return self._finish(inputs, inputs.reshape(1, -1), one_row(inputs.ravel(), kernel, 0)[None])
