"""What a head provides."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import jax
import jax.numpy as jnp

from octojax.types import Guide

Denoise = Callable[[jax.Array, jax.Array], jax.Array]
"""Noisy chunks `[..., H, A]` and their times `[...]` to a prediction `[..., H, A]`."""


class Head(Protocol):
    """`keys` `[B]` has one key for each row, so that no result depends on how a batch is divided."""

    def loss(self, context: jax.Array, actions: jax.Array, mask: jax.Array, keys: jax.Array) -> jax.Array:
        """The loss `[B, T, H, A]` of each value in `actions`, given `context` `[B, T, width]`.

        Where `mask` `[B, T, H, A]` is false, `actions` is 0 and the loss is ignored.
        """

    def sample(self, context: jax.Array, mask: jax.Array, keys: jax.Array, guide: Guide | None = None) -> jax.Array:
        """Chunks `[B, H, A]` from `context` `[B, width]`. `mask` `[B, A]` marks the columns that the robot has.

        Only a head whose config is `guidable` is given a guide.
        """


def _draw(
    sampler: Callable[..., jax.Array], keys: jax.Array, shape: tuple[int, ...], draw: int | jax.Array
) -> jax.Array:
    """`shape` starts with B. Each row comes from its own key, and different `draw` numbers are independent."""
    return jax.vmap(lambda key: sampler(jax.random.fold_in(key, draw), shape[1:]))(keys)


normal = partial(_draw, jax.random.normal)
uniform = partial(_draw, jax.random.uniform)


def gaussian_kl(mean: jax.Array, log_variance: jax.Array) -> jax.Array:
    """The divergence `[...]` of a diagonal Gaussian `[..., size]` from the standard one."""
    return (mean**2 + jnp.expm1(log_variance) - log_variance).sum(-1) / 2
