"""The compiled programs of a run: initialization, the update and validation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from octojax import sharding
from octojax.checkpoint.description import Description
from octojax.errors import OctojaxError
from octojax.nn.weights import Weights
from octojax.training.config import Config
from octojax.training.optimizer import optimizer, schedule
from octojax.types import Array, Batch, Layout, Term

_CPU_PIXELS = 1 << 18
"""The pixels in one piece of a batch whose activations still suit a CPU's caches."""


class TrainState(NamedTuple):
    step: jax.Array
    weights: Weights
    optimizer: Any
    average: Weights | None

    @property
    def policy_weights(self) -> Weights:
        return self.weights if self.average is None else self.average


class Report(NamedTuple):
    """One update's figures. Arrays in `terms` and `samples` have one entry for each source."""

    terms: dict[str, Term]
    samples: jax.Array
    skipped: jax.Array
    """Rows that the loader left blank."""
    gradient_norm: jax.Array
    learning_rate: jax.Array


def _pieces(config: Config, layout: Layout, devices: int) -> int:
    rows, left_over = divmod(config.batch_size, devices)
    if left_over or rows % (config.accumulation or 1):
        accumulation = f" times accumulation ({config.accumulation})" if config.accumulation else ""
        raise OctojaxError(
            f"batch_size ({config.batch_size}) must be a multiple of the devices ({devices}){accumulation}."
        )
    if config.accumulation or jax.default_backend() != "cpu":
        return config.accumulation or 1
    pixels = layout.history * sum(h * w for h, w in (*layout.cameras.values(), *layout.depths.values()))
    return next(n for n in range(1, rows + 1) if n == rows or (rows % n == 0 and rows // n * pixels <= _CPU_PIXELS))


class Trainer:
    """Weights are replicated and batches are split by rows. Every random number follows from the seed and step."""

    def __init__(self, config: Config, description: Description) -> None:
        self.mesh = sharding.make_mesh()
        self.pieces = _pieces(config, description.layout, self.mesh.size)
        self.blueprint = description.blueprint(config.precision)
        self._config, self._sources = config, len(description.robots)
        self._optimizer = optimizer(config.optimizer, config.steps)
        self._loss = jax.jit(lambda weights, batch, keys: self.blueprint.bind(weights).loss(batch, keys))

        whole, rows = sharding.replicated(self.mesh), sharding.by_rows(self.mesh)
        self.initialize = jax.jit(self._initialize, out_shardings=whole)
        self.update = jax.jit(self._update, in_shardings=(whole, rows), out_shardings=whole, donate_argnums=0)
        self.validate = jax.jit(self._validate, in_shardings=(whole, rows, whole), out_shardings=whole)

    def _initialize(self) -> TrainState:
        weights = self.blueprint.initialize(jax.random.key(self._config.seed))
        average = None if self._config.optimizer.ema is None else jax.tree.map(jnp.copy, weights)
        return TrainState(jnp.zeros((), jnp.int32), weights, self._optimizer.init(weights), average)

    def _update(self, state: TrainState, batch: Batch) -> tuple[TrainState, Report]:
        config = self._config
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(config.seed), 1 << 31), state.step)
        gradients, terms = self._gradients(state.weights, batch, jax.random.split(key, config.batch_size))
        updates, optimizer_state = self._optimizer.update(gradients, state.optimizer, state.weights)
        weights, average = optax.apply_updates(state.weights, updates), state.average
        if config.optimizer.ema is not None:
            # The decay ramps up, so that the random initial weights are soon forgotten.
            decay = jnp.minimum(config.optimizer.ema, (1 + state.step) / (10 + state.step))
            average = optax.incremental_update(weights, average, 1 - decay)

        def by_source(values: jax.Array) -> jax.Array:
            return jnp.where(batch.source == jnp.arange(self._sources)[:, None], values, 0).sum(axis=1)

        report = Report(
            terms=jax.tree.map(by_source, terms),
            samples=by_source(jnp.ones_like(batch.source)),
            skipped=(~batch.observation.step_mask[:, -1]).sum(),
            gradient_norm=optax.tree.norm(gradients),
            learning_rate=schedule(config.optimizer, config.steps)(state.step),
        )
        return TrainState(state.step + 1, weights, optimizer_state, average), report

    def _gradients(self, weights: Weights, batch: Batch, keys: jax.Array) -> tuple[Weights, dict[str, Term]]:
        """The gradient of the whole batch's masked means, summed piece by piece, and each row's terms."""
        # A piece takes every n-th row, so that each device already holds its part of it.
        pieces = jax.tree.map(
            lambda x: x.reshape(len(x) // self.pieces, self.pieces, *x.shape[1:]).swapaxes(0, 1), (batch, keys)
        )
        # Counts depend on the masks alone, so the compiler drops the model from this pass.
        counts = jax.lax.map(lambda piece: {k: t.weight for k, t in self._loss(weights, *piece).items()}, pieces)

        def objective(weights: Weights, piece: tuple[Batch, jax.Array]) -> tuple[Array, dict[str, Term]]:
            terms = self._loss(weights, *piece)
            return sum(term.total.sum() / jnp.maximum(counts[name].sum(), 1) for name, term in terms.items()), terms

        def accumulate(total: Weights, piece: tuple[Batch, jax.Array]) -> tuple[Weights, dict[str, Term]]:
            gradients, terms = jax.grad(objective, has_aux=True)(weights, piece)
            return jax.tree.map(jnp.add, total, gradients), terms

        gradients, terms = jax.lax.scan(accumulate, jax.tree.map(jnp.zeros_like, weights), pieces)
        return gradients, jax.tree.map(lambda x: x.swapaxes(0, 1).ravel(), terms)

    def _validate(self, weights: Weights, batch: Batch, first_row: jax.Array) -> dict[str, Term]:
        """Summed loss terms, and under `error` the absolute error of sampled chunks. The noise never changes."""
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), first_row + jnp.arange(len(batch.source)))
        model, mask = self.blueprint.bind(weights), batch.action_mask[:, -1]
        error = jnp.abs(model.sample(batch.observation, batch.task, mask[:, 0], keys) - batch.actions[:, -1])
        return jax.tree.map(jnp.sum, {**model.loss(batch, keys), "error": Term(jnp.where(mask, error, 0), mask)})
