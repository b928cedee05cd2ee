"""The contract between a model family and the trainer, the checkpoint and the policy."""

from typing import Protocol

import jax

from octojax.types import Batch, Guide, Observation, Task, Term


class Model(Protocol):
    """`keys` `[B]` has one key for each row, so that no result depends on how a batch is divided."""

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        """Training minimizes the sum of these terms' masked means."""

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        """Normalized chunks `[B, H, A]` from the latest step on. `mask` `[B, A]` marks the robot's columns."""
