"""A causal pre-norm transformer with GEGLU and rotary positions, which can also go on one token at a time.

Positions count valid tokens alone, so padding anywhere in a row changes nothing.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax import sharding
from octojax.nn.attention import attention
from octojax.nn.cache import Cache, Memory
from octojax.nn.dropout import Dropout
from octojax.nn.products import Dense, side_by_side
from octojax.nn.rotary import Turns, rotated, turns_at
from octojax.nn.stacking import Stacking

_LONGEST_PERIOD = 10_000


class Layer(nnx.Module):
    def __init__(self, width: int, heads: int, mlp_width: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        linear = partial(Dense, use_bias=False, dtype=dtype, rngs=rngs)
        quiet = nnx.initializers.variance_scaling(0.25, "fan_in", "truncated_normal")
        self.heads = heads
        self.attention_norm, self.mlp_norm = nnx.LayerNorm(width, rngs=rngs), nnx.LayerNorm(width, rngs=rngs)
        self.query, self.key, self.value = (linear(width, width) for _ in range(3))
        self.gate, self.up = linear(width, mlp_width), linear(width, mlp_width)
        self.out, self.down = linear(width, width, kernel_init=quiet), linear(mlp_width, width, kernel_init=quiet)

    def project(self, x: jax.Array, turns: Turns, outputs: np.ndarray | None = None) -> tuple[jax.Array, Memory]:
        """The queries at `outputs` or everywhere, and all keys and values, from `[B, N, width]`."""

        def split(y: jax.Array) -> jax.Array:
            return sharding.constrain(y.reshape(*y.shape[:2], self.heads, -1), sharding.ROWS, None, sharding.TENSOR)

        y, asking = self.attention_norm(sharding.constrain(x, sharding.ROWS)), turns
        if outputs is None:
            query, key, value = map(split, side_by_side(y, self.query, self.key, self.value))
        else:
            query, key, value = map(split, (self.query(y[:, outputs]), *side_by_side(y, self.key, self.value)))
            asking = turns[0][:, outputs], turns[1][:, outputs]
        return rotated(query * query.shape[-1] ** -0.5, asking), (rotated(key, turns), value)

    def finish(
        self, x: jax.Array, query: jax.Array, memory: Memory, visible: np.ndarray, valid: jax.Array, skip: Dropout
    ) -> jax.Array:
        """The layer's output `[B, Q, width]` for the tokens `x` that the queries belong to."""
        whole = jnp.ones((len(x), 1, 1))
        x = x + skip(whole) * self.out(attention(query, *memory, visible, valid).reshape(x.shape))
        gate, up = side_by_side(self.mlp_norm(x), self.gate, self.up)
        hidden = sharding.constrain(nnx.gelu(gate) * up, sharding.ROWS, None, sharding.TENSOR)
        return sharding.constrain(x + skip(whole) * self.down(hidden), sharding.ROWS)


class Decoder(nnx.Module):
    def __init__(self, depth: int, width: int, heads: int, mlp_width: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.layers = nnx.List([Layer(width, heads, mlp_width, dtype=dtype, rngs=rngs) for _ in range(depth)])
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.stacking, self.size = Stacking(), width // heads

    @property
    def stacked(self) -> list[Layer]:
        return list(self.layers)[:-1]

    def _turns(self, positions: jax.Array) -> Turns:
        return turns_at(positions, self.size, _LONGEST_PERIOD)

    def __call__(self, x: jax.Array, valid: jax.Array, outputs: np.ndarray, skip: Dropout) -> jax.Array:
        """`[B, N, width]` and `[B, N]` to `[B, len(outputs), width]`. `skip` drops whole sublayers of a row."""
        turns, visible = self._turns(valid.cumsum(1)), np.tri(x.shape[1], dtype=bool)

        def apply(layer: Layer, carried: tuple[jax.Array, jax.Array | None]) -> tuple[jax.Array, jax.Array | None]:
            x, own = carried[0], Dropout(skip.rate, carried[1])
            return layer.finish(x, *layer.project(x, turns), visible, valid, own), own.keys

        x, skip.keys = self.stacking.run(self.stacked, apply, (x, skip.keys))
        last = self.layers[-1]
        return self.norm(last.finish(x[:, outputs], *last.project(x, turns, outputs), visible[outputs], valid, skip))

    def begin(self, x: jax.Array, valid: jax.Array, room: int) -> tuple[jax.Array, Cache]:
        """The output `[B, width]` at the last of `[B, N, width]`, and a cache with `room` for more tokens."""
        turns, visible, memories = self._turns(valid.cumsum(1)), np.tri(x.shape[1], dtype=bool), []
        for layer in self.layers:
            query, memory = layer.project(x, turns)
            wanted = slice(-1, None) if layer is self.layers[-1] else slice(None)
            x = layer.finish(x[:, wanted], query[:, wanted], memory, visible[wanted], valid, Dropout(0, None))
            memories.append(memory)
        return self.norm(x[:, 0]), Cache.of(memories, valid, room)

    def extend(self, x: jax.Array, cache: Cache) -> tuple[jax.Array, Cache]:
        """The output `[B, width]` for one more token `[B, width]`."""
        x, valid, memories = x[:, None], cache.valid.at[:, cache.filled].set(True), []
        turns, visible = self._turns(valid.sum(1, keepdims=True)), np.ones((1, valid.shape[1]), bool)
        for number, layer in enumerate(self.layers):
            query, new = layer.project(x, turns)
            memories.append(cache.written(number, new))
            x = layer.finish(x, query, memories[-1], visible, valid, Dropout(0, None))
        return self.norm(x[:, 0]), cache.after(memories, valid)
