"""Learning-rate schedules and the optimizer."""

import jax.numpy as jnp
import optax

from octojax.training.config import OptimizerConfig


def schedule(config: OptimizerConfig, steps: int) -> optax.Schedule:
    """The rate of each update, counted from 0. Warm-up starts above zero, so the first update is not wasted."""

    def rate(count: optax.ScalarOrSchedule) -> jnp.ndarray:
        after = jnp.maximum(count - config.warmup_steps, 0)
        progress = after / max(steps - config.warmup_steps, 1)
        decay = {
            "rsqrt": (1 + after / config.timescale) ** -0.5,
            "cosine": (1 + jnp.cos(jnp.pi * progress)) / 2,
            "linear": 1 - progress,
            "constant": jnp.ones(()),
        }[config.schedule]
        return config.learning_rate * jnp.minimum((count + 1) / (config.warmup_steps + 1), 1) * decay

    return rate


def optimizer(config: OptimizerConfig, steps: int) -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(config.clip_norm),
        optax.adamw(
            schedule(config, steps),
            *config.betas,
            weight_decay=config.weight_decay,
            mask=lambda weights: {name: name.endswith("kernel") for name in weights},
        ),
    )
