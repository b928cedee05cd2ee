"""The contract between a model family and the trainer, the checkpoint and the policy."""

from typing import Protocol

import jax
import jax.numpy as jnp

from octojax.types import Batch, Guide, Observation, Task, Term


class Model(Protocol):
    """`keys` `[B]` has one key for each row, so that no result depends on how a batch is divided."""

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        """Training minimizes the sum of these terms' masked means. Validation sets `deterministic`, as in Flax."""

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        """Normalized chunks `[B, H, A]` from the latest step on. `mask` `[B, A]` marks the robot's columns."""


def keep(mask: jax.Array, x: jax.Array) -> jax.Array:
    """`x` with zeros where `mask`, which covers its leading axes, is false."""
    return jnp.where(mask.reshape(*mask.shape, *[1] * (x.ndim - mask.ndim)), x, 0)


def masked(losses: jax.Array, mask: jax.Array) -> Term:
    """The term for `losses` `[B, ...]` at the places that are true in a `mask` of the same shape."""
    return Term(keep(mask, losses).reshape(len(mask), -1).sum(1), mask.reshape(len(mask), -1).sum(1))
