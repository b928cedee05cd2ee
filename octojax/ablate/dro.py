"""Group DRO: a proxy learns from a weighted loss, and weight moves to the sources on which it lags a reference."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from octojax.checkpoint.description import Description
from octojax.nn.weights import Weights
from octojax.training.config import Config
from octojax.training.state import TrainState
from octojax.training.step import Report, Trainer
from octojax.types import Batch

_PERIODS = 100


class Ascent(NamedTuple):
    """Exponentiated gradient ascent on the sources' shares."""

    prior: np.ndarray  # [sources] where the shares start, and what smoothing pulls them to
    step_size: float
    smoothing: float

    def __call__(self, shares: jax.Array, excess: jax.Array) -> jax.Array:
        moved = jax.nn.softmax(jnp.log(shares) + self.step_size * excess)
        return (1 - self.smoothing) * moved + self.smoothing * self.prior


class Adversary(NamedTuple):
    """It lies beside the optimizer's state, and so is sharded, saved and resumed with that."""

    reference: Weights
    shares: jax.Array  # [sources]
    excess: jax.Array  # [sources] in the last batch that had the source
    history: jax.Array  # [periods, 2, sources] sums of the shares and of the excess over each period's steps


def period_length(steps: int) -> int:
    return -(-steps // _PERIODS)


class ProxyTrainer(Trainer):
    """`initialize` takes the reference model's weights."""

    def __init__(self, config: Config, description: Description, mesh: Mesh, ascent: Ascent) -> None:
        self._ascent, self._period = ascent, period_length(config.steps)
        super().__init__(config, description, mesh)

    def _state(self, weights: Weights) -> TrainState:
        state, prior = super()._state(weights), jnp.asarray(self._ascent.prior, jnp.float32)
        history = jnp.zeros((-(-self.config.steps // self._period), 2, len(prior)))
        return state._replace(optimizer=(state.optimizer, Adversary(weights, prior, jnp.zeros_like(prior), history)))

    def _initialize(self, pretrained: Weights | None = None, towers: Weights | None = None) -> TrainState:
        state = super()._initialize(towers=towers)
        moments, adversary = state.optimizer
        return state._replace(optimizer=(moments, adversary._replace(reference=pretrained)))

    def _update(self, state: TrainState, batch: Batch, votes: jax.Array) -> tuple[TrainState, Report]:
        (moments, adversary), keys = state.optimizer, self._keys(state.step)
        reference = self._terms(adversary.reference, batch, keys)["action"]
        # Each source counts by its mean over action values, however many rows and action columns it has.
        counts = self._by_source(batch, reference.weight)
        scales = adversary.shares * counts.sum() / jnp.maximum(counts, 1)
        gradients, terms = self._gradients(state.weights, batch, keys, scales[batch.source])

        behind = self._by_source(batch, jnp.maximum(terms["action"].total - reference.total, 0))
        excess = jnp.where(counts > 0, behind / jnp.maximum(counts, 1), adversary.excess)
        shares = self._ascent(adversary.shares, excess)
        history = adversary.history.at[state.step // self._period].add(jnp.stack([shares, excess]))

        state, report = self._apply(state._replace(optimizer=moments), batch, votes, gradients, terms)
        adversary = Adversary(adversary.reference, shares, excess, history)
        return state._replace(optimizer=(state.optimizer, adversary)), report
