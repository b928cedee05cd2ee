"""Picks one of several classes from their logits."""

import jax
import jax.numpy as jnp

from octojax.heads.base import uniform


def choose(logits: jax.Array, keys: jax.Array, temperature: float) -> jax.Array:
    """A class `[B, ...]` from `logits` `[B, ..., classes]`: the likeliest at temperature 0. It uses draw 0 of `keys`.

    It is a float, and NaN where a logit is not finite: argmax would give the first class, which may be a motion.
    """
    gumbel = -jnp.log(-jnp.log(uniform(keys, logits.shape, draw=0))) if temperature else 0
    return jnp.where(jnp.isfinite(logits).all(-1), (logits + temperature * gumbel).argmax(-1), jnp.nan)
