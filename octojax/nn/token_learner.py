"""TokenLearner (Ryoo et al., 2021): a feature map pooled under a few learned attention maps."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.nn.products import Dense


class TokenLearner(nnx.Module):
    """With `coordinates`, each token also gets a projection of its map's mean position."""

    def __init__(
        self, channels: int, hidden: int, tokens: int, coordinates: bool, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        self.norm = nnx.LayerNorm(channels, rngs=rngs)
        self.hidden = Dense(channels, hidden, dtype=dtype, rngs=rngs)
        self.maps = Dense(hidden, tokens, use_bias=False, dtype=dtype, rngs=rngs)  # the softmax would undo a bias
        self.place = Dense(2, channels, use_bias=False, dtype=jnp.float32, rngs=rngs) if coordinates else None

    def __call__(self, x: jax.Array) -> jax.Array:
        """`[N, height, width, channels]` to float32 `[N, tokens, channels]`."""
        size, height, width, channels = x.shape
        x = x.reshape(size, -1, channels).astype(jnp.float32)
        maps = nnx.softmax(self.maps(nnx.gelu(self.hidden(self.norm(x)))).astype(jnp.float32).swapaxes(1, 2))
        if self.place is None:
            return maps @ x
        grid = np.mgrid[-2 : 2 : height * 1j, -2 : 2 : width * 1j].reshape(2, -1).T  # as large as the features
        return maps @ x + self.place(maps @ grid)
