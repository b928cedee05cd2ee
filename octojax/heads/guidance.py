"""Real-time chunking (Black et al., 2025): steers a denoiser toward the chunk that the robot is already running."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from octojax.types import Array, Guide

_MAX_GAIN = 5.0


def steer(
    predict: Callable[[jax.Array], jax.Array],
    clean: Callable[[jax.Array, jax.Array], jax.Array],
    x: jax.Array,
    signal: Array,
    noise: Array,
    guide: Guide,
) -> tuple[jax.Array, jax.Array]:
    """The prediction at `x` = `signal` * chunk + `noise` * N(0, 1), and the pull on it. All chunks are `[B, H, A]`.

    `clean(x, prediction)` estimates the chunk. Its weighted error is pulled back through that estimate's Jacobian.
    """
    estimate, pull_back, prediction = jax.vjp(lambda x: (clean(x, y := predict(x)), y), x, has_aux=True)
    power = signal**2 + noise**2
    gain = power / jnp.maximum(signal * noise, power / _MAX_GAIN)
    return prediction, gain * pull_back(guide.weights * (guide.chunk - estimate))[0]
