"""How Gato turns patches and numbers into tokens."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.models.base import keep
from octojax.models.config.gato import PatchConfig
from octojax.nn.convolution import Conv
from octojax.nn.products import Dense


def table(rngs: nnx.Rngs, rows: int, width: int, size: float = 1.0) -> nnx.Param[jax.Array]:
    """Embeddings whose length is about `size`."""
    return nnx.Param(size * width**-0.5 * jax.random.normal(rngs.params(), (rows, width)))


def mu_law(x: jax.Array, mu: float, largest: float) -> jax.Array:
    return jnp.sign(x) * jnp.log1p(mu * jnp.abs(x)) / np.log1p(mu * largest)


class Run(NamedTuple):
    """One robot's columns of a shared vector, moved to the front. Each field is `[..., n]`."""

    columns: jax.Array
    valid: jax.Array
    first: jax.Array
    """The lowest id that the column can take."""
    levels: jax.Array
    """How many it can take."""

    @classmethod
    def of(cls, mask: jax.Array, length: int, choices: tuple[int, ...], bins: int) -> Run:
        """From a mask `[..., width]`. `choices` is 0 for a continuous column. Discrete ids follow the `bins`."""
        columns = jnp.argsort(~mask, axis=-1, stable=True)[..., :length]
        count = jnp.array(choices, jnp.int32)[columns]
        valid = jnp.take_along_axis(mask, columns, -1)
        return cls(columns, valid, jnp.where(count, bins, 0), jnp.where(count, count, bins))

    def ids(self, values: jax.Array) -> jax.Array:
        """The nearest of evenly spaced levels from -1 to 1, for `[..., width]`."""
        values = keep(self.valid, jnp.take_along_axis(values, self.columns, -1)).clip(-1, 1)
        return self.first + jnp.round((values + 1) / 2 * (self.levels - 1)).astype(jnp.int32)

    def values(self, ids: jax.Array, width: int) -> jax.Array:
        """The inverse of `ids`, with 0 in the other columns."""
        values = keep(self.valid, 2 * (ids - self.first) / (self.levels - 1) - 1)
        return jnp.where(self.columns[..., None] == jnp.arange(width), values[..., None], 0).sum(-2)

    def allowed(self, vocabulary: int) -> jax.Array:
        """`[..., n, vocabulary]`: the ids that each column can take."""
        offsets = jnp.arange(vocabulary) - self.first[..., None]
        return (offsets >= 0) & (offsets < self.levels[..., None])


class Values(nnx.Module):
    """Embeddings of the continuous bins, then of the discrete choices, then of the separator."""

    def __init__(self, bins: int, choices: int, width: int, rngs: nnx.Rngs) -> None:
        # Neighbouring bins start out alike, which a table would otherwise have to learn one pair at a time.
        angles = np.outer(np.linspace(-1, 1, bins), np.geomspace(0.5, bins / 2, width))
        waves = jnp.sin(angles + jax.random.uniform(rngs.params(), (width,), maxval=2 * np.pi)) * (2 / width) ** 0.5
        self.embedding = nnx.Param(jnp.concatenate([waves, table(rngs, choices + 1, width)[...]]))


class Patches(nnx.Module):
    """One pre-activation residual block (He et al., 2016) with GroupNorm and GELU, which sees each patch alone."""

    def __init__(self, config: PatchConfig, width: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.config, channels, linear = config, config.channels, partial(Dense, dtype=dtype, rngs=rngs)
        self.first = linear(3 * config.cell**2, channels)
        self.norms = nnx.List([nnx.GroupNorm(channels, config.groups, epsilon=1e-5, rngs=rngs) for _ in range(2)])
        self.convolutions = nnx.List(
            [Conv(channels, channels, config.kernel, dtype=dtype, rngs=rngs) for _ in range(2)]
        )
        self.last = linear(channels * (config.size // config.cell) ** 2, width)
        self.positions = table(rngs, 2 * config.levels, width, 0.5)  # of the rows, then of the columns

    def __call__(self, frames: jax.Array, keys: jax.Array | None) -> jax.Array:
        """uint8 `[B, T, height, width, 3]` to `[B, T, patches, width]` in raster order."""
        size, cell, (*window, height, width, _) = self.config.size, self.config.cell, frames.shape
        grid, side = (height // size, width // size), size // cell
        cells = frames.reshape(-1, grid[0], side, cell, grid[1], side, 3 * cell).transpose(0, 1, 4, 2, 5, 3, 6)
        x = y = self.first((cells.reshape(-1, side, side, 3 * cell**2) / 127.5 - 1) / size**0.5)
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            y = convolution(nnx.gelu(norm(y)))
        tokens = self.last((x + y).reshape(*window, *grid, -1))
        rows, columns = self.levels(grid, window[1], keys)
        places = self.positions[rows][..., None, :] + self.positions[self.config.levels + columns][..., None, :, :]
        return (tokens + places * places.shape[-1] ** 0.5).reshape(*window, -1, tokens.shape[-1])

    def levels(self, grid: tuple[int, int], steps: int, keys: jax.Array | None) -> list[jax.Array]:
        """For each row and each column of patches, the middle of the levels that it spans, or with `keys` any."""
        edges = [np.arange(n + 1) * self.config.levels // n for n in grid]
        low, span = np.hstack([e[:-1] for e in edges]), np.hstack([np.diff(e) for e in edges])
        chance = 0.5 if keys is None else jax.vmap(lambda key: jax.random.uniform(key, (steps, sum(grid))))(keys)
        return jnp.split(low + jnp.asarray(chance * span).astype(jnp.int32), [grid[0]], axis=-1)
