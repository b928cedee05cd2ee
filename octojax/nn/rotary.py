"""Rotary positions (Su et al., 2021), which pair each feature in a head's first half with one in its second."""

import jax
import jax.numpy as jnp
import numpy as np

Turns = tuple[jax.Array, jax.Array]
"""The cosines and sines `[B, N, 1, size / 2]` of the tokens' positions."""


def turns_at(positions: jax.Array, size: int, base: float) -> Turns:
    """For positions `[B, N]` and heads of `size` features."""
    angles = positions[..., None, None] * base ** -(np.arange(size // 2, dtype="f") / (size // 2))
    return jnp.cos(angles), jnp.sin(angles)


def rotated(x: jax.Array, turns: Turns) -> jax.Array:
    """`[B, N, heads, size]` to the same shape and type."""
    (a, b), (cos, sin) = jnp.split(x, 2, axis=-1), turns
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1).astype(x.dtype)
