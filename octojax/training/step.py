"""The compiled programs of a run: initialization, the update and validation."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from octojax import sharding
from octojax.checkpoint.description import Description
from octojax.errors import OctojaxError, suggest
from octojax.models.base import Model
from octojax.nn.stacking import Stacking, stacked_paths
from octojax.nn.weights import Weights, tree_bytes
from octojax.sharding import rules
from octojax.sharding.mesh import by_rows, replicated
from octojax.training.adaptation import Adaptation
from octojax.training.config import Config
from octojax.training.optimizer import optimizer, schedule
from octojax.training.state import TrainState
from octojax.types import Array, Batch, Layout, Term, losses

_CPU_PIXELS = 1 << 18
"""The pixels in one piece of a batch whose activations still suit a CPU's caches."""
_PARAMETERS_PER_PIXEL = 300
"""Each piece also reads every weight and adds to its gradient, so a model with very many takes larger pieces."""
_Piece = tuple[Batch, jax.Array, jax.Array | None]
"""Rows, with their keys and scales."""


class Report(NamedTuple):
    """One update's figures. Arrays in `terms` and `samples` have one entry for each source."""

    terms: dict[str, Term]
    samples: jax.Array
    skipped: jax.Array
    """Rows that the loader left blank."""
    gradient_norm: jax.Array
    learning_rate: jax.Array
    stop: jax.Array


class Validated(NamedTuple):
    terms: dict[str, Term]
    predicted: jax.Array  # [B, H, A] normalized
    recorded: jax.Array  # [B, H, A]
    mask: jax.Array  # [B, H, A]


def votes_sharding(mesh: Mesh | AbstractMesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(rules.AXES))


def state_bytes(config: Config, description: Description, adaptation: Adaptation | None = None) -> int:
    """Of the weights, and of a float32 gradient, two moments and perhaps an average for each that is trained."""
    model = adaptation or description.blueprint("float32")
    shapes, trained = model.shapes, sum(model.shapes[name].size for name in model.trainable)
    return tree_bytes(shapes) + 4 * (3 + (config.optimizer.ema is not None)) * trained


def _pieces(config: Config, layout: Layout, parameters: int, groups: int) -> int:
    rows, left_over = divmod(config.batch_size, groups)
    if left_over or rows % (config.accumulation or 1):
        accumulation = f" times accumulation ({config.accumulation})" if config.accumulation else ""
        raise OctojaxError(
            f"batch_size ({config.batch_size}) must be a multiple of data x fsdp devices ({groups}){accumulation}."
        )
    if config.accumulation or sharding.platform() != "cpu":
        return config.accumulation or 1
    pixels = layout.history * sum(h * w for h, w in (*layout.cameras.values(), *layout.depths.values()))
    room = max(_CPU_PIXELS, parameters // _PARAMETERS_PER_PIXEL)
    return next(n for n in range(1, rows + 1) if n == rows or (rows % n == 0 and rows // n * pixels <= room))


def _joined(terms: dict[str, Term]) -> dict[str, Term]:
    """From pieces back to the batch's order."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1).ravel(), terms)


class Trainer:
    """Every random number follows from the seed and the step. An abstract mesh gives programs that only lower."""

    def __init__(
        self, config: Config, description: Description, mesh: Mesh | AbstractMesh, adaptation: Adaptation | None = None
    ) -> None:
        self.config, self._sources, self.adaptation = config, len(description.sources), adaptation
        self._optimizer = optimizer(config.optimizer, config.steps)
        scan = mesh.shape[rules.FSDP] > 1 if config.scan_layers is None else config.scan_layers
        self._stacking = Stacking(scan, config.remat)
        self._loss = jax.jit(lambda weights, batch, keys: self._bind(weights).loss(batch, keys))

        self.mesh, self.description = mesh, description
        with self._on_mesh():
            self.platform = sharding.platform()
            self.blueprint = description.blueprint(config.precision)
            groups = mesh.size // mesh.shape[rules.TENSOR]
            self.pieces = _pieces(config, description.layout, self.blueprint.parameters, groups)
        self._stacked = stacked_paths(self.blueprint.bind(self.blueprint.shapes))
        shapes = jax.eval_shape(self._state, adaptation.shapes if adaptation else self.blueprint.shapes)
        self.shapes: TrainState = rules.laid_out(shapes, mesh)

        state, whole, rows = jax.tree.map(lambda x: x.sharding, self.shapes), replicated(mesh), by_rows(mesh)
        self.initialize = jax.jit(self._initialize, out_shardings=state)
        self.update = jax.jit(
            self._on_mesh()(self._update),
            in_shardings=(state, rows, votes_sharding(mesh)),
            out_shardings=(state, whole),
            donate_argnums=0,
        )
        self.validate = jax.jit(
            self._on_mesh()(self._validate), in_shardings=(state.weights, rows, whole), out_shardings=whole
        )
        self.gradients = jax.jit(self._on_mesh()(self._gradients))
        self.norm = jax.jit(lambda weights: optax.tree.norm([x for x in weights.values() if x.dtype.kind != "i"]))

    @contextmanager
    def _on_mesh(self) -> Iterator[None]:
        with jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh):
            yield

    def _bind(self, weights: Weights, deterministic: bool = False) -> Model:
        """The weights of stacked layers are gathered as each is reached, and again for its gradient."""
        model: Any = self.blueprint.bind(
            {name: x if name.startswith(self._stacked) else rules.gathered(name, x) for name, x in weights.items()}
        )
        model.set_attributes(stacking=self._stacking, deterministic=deterministic, raise_if_not_found=False)
        return model

    def _trained(self, weights: Weights) -> Weights:
        return {name: weights[name] for name in (self.adaptation or self.blueprint).trainable}

    def _initialize(self, pretrained: Weights | None = None, towers: Weights | None = None) -> TrainState:
        weights = self.blueprint.initialize(key := jax.random.key(self.config.seed)) | (towers or {})
        if self.adaptation:
            weights = self.adaptation.weights(weights, pretrained or {}, jax.random.fold_in(key, 1 << 30))
        return self._state(weights)

    def _state(self, weights: Weights) -> TrainState:
        trained = self._trained(weights)
        average = {} if self.config.optimizer.ema is None else jax.tree.map(jnp.copy, trained)
        return TrainState(jnp.zeros((), jnp.int32), weights, self._optimizer.init(trained), average)

    def _update(self, state: TrainState, batch: Batch, votes: jax.Array) -> tuple[TrainState, Report]:
        """`votes` `[devices]` is true where a host wants to stop."""
        found = self._gradients(state.weights, batch, self._keys(state.step), step=state.step)
        return self._apply(state, batch, votes, *found)

    def _keys(self, step: jax.Array) -> jax.Array:
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(self.config.seed), 1 << 31), step)
        return jax.random.split(key, self.config.batch_size)

    def _by_source(self, batch: Batch, values: Array) -> jax.Array:
        """Sums `[B]` to `[sources]`."""
        return jnp.where(batch.source == jnp.arange(self._sources)[:, None], values, 0).sum(axis=1)

    def _apply(
        self, state: TrainState, batch: Batch, votes: jax.Array, gradients: Weights, terms: dict[str, Term]
    ) -> tuple[TrainState, Report]:
        config, trained, by_source = self.config, self._trained(state.weights), partial(self._by_source, batch)
        updates, optimizer_state = self._optimizer.update(gradients, state.optimizer, trained)
        trained, average = optax.apply_updates(trained, updates), state.average
        if config.optimizer.ema is not None:
            # The decay ramps up as in Diffusion Policy, so that the initial weights are soon forgotten.
            decay = jnp.minimum(config.optimizer.ema, 1 - jnp.maximum(state.step, 1) ** -0.75)
            average = optax.incremental_update(trained, average, 1 - decay)
        report = Report(
            terms=jax.tree.map(by_source, terms),
            samples=by_source(jnp.ones_like(batch.source)),
            skipped=(~batch.observation.step_mask[:, -1]).sum(),
            gradient_norm=optax.tree.norm(gradients),
            learning_rate=schedule(config.optimizer, config.steps)(state.step),
            stop=votes.any(),
        )
        return TrainState(state.step + 1, state.weights | trained, optimizer_state, average), report

    def _gradients(
        self, weights: Weights, batch: Batch, keys: jax.Array, scales: jax.Array | None = None, step: Array = None
    ) -> tuple[Weights, dict[str, Term]]:
        """The gradient of the whole batch's masked means, in which `scales` `[B]` weigh rows, and each row's terms."""
        starts = self.config.term_starts.items() if step is not None else ()
        begun = {name: step >= round(share * self.config.steps) for name, share in starts}
        if self.pieces == 1 or self.mesh.shape[rules.DATA] == 1:
            return self._accumulate(weights, batch, keys, scales, begun, ())
        # Each copy of the model adds up its own pieces. The partitioner would sum over the copies after every piece.
        whole, rows = PartitionSpec(), PartitionSpec(rules.DATA)
        return jax.shard_map(
            partial(self._accumulate, copies=(rules.DATA,)),
            in_specs=(whole, rows, rows, rows, whole),
            out_specs=(whole, rows),
            axis_names={rules.DATA},
            check_vma=False,
        )(weights, batch, keys, scales, begun)

    def _cut(self, x: jax.Array) -> jax.Array:
        """A piece takes every n-th row, so that each device already holds its part of it."""
        x = x.reshape(len(x) // self.pieces, self.pieces, *x.shape[1:]).swapaxes(0, 1)
        return sharding.constrain(x, None, sharding.ROWS)

    def _terms(self, weights: Weights, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        """Each row's, computed piece by piece."""
        return _joined(jax.lax.map(lambda piece: self._loss(weights, *piece), jax.tree.map(self._cut, (batch, keys))))

    def _accumulate(
        self,
        weights: Weights,
        batch: Batch,
        keys: jax.Array,
        scales: jax.Array | None,
        begun: dict[str, jax.Array],
        copies: tuple[str, ...],
    ) -> tuple[Weights, dict[str, Term]]:
        """Sums piece by piece, and then over the axes `copies`."""
        pieces = jax.tree.map(self._cut, (batch, keys, scales))
        # Counts depend on the masks alone, so the compiler drops the model from this pass.
        counts = jax.lax.map(lambda piece: {k: t.weight for k, t in self._loss(weights, *piece).items()}, pieces[:2])
        counts = losses(jax.lax.psum(jax.tree.map(jnp.sum, counts), copies))
        for name in begun.keys() - counts.keys():
            raise OctojaxError(f"term_starts names '{name}', which is no term of the loss. {suggest(name, counts)}")
        shares = {name: begun.get(name, 1) / jnp.maximum(count, 1) for name, count in counts.items()}

        def objective(trained: Weights, piece: _Piece) -> tuple[Array, dict[str, Term]]:
            terms, scale = self._loss(weights | trained, *piece[:2]), 1 if piece[2] is None else piece[2]
            return sum((scale * terms[name].total).sum() * share for name, share in shares.items()), terms

        def accumulate(total: Weights, piece: _Piece) -> tuple[Weights, dict[str, Term]]:
            gradients, terms = jax.grad(objective, has_aux=True)(self._trained(weights), piece)
            total = jax.tree.map(jnp.add, total, gradients)
            return {
                name: sharding.constrain(x, *self.shapes.weights[name].sharding.spec) for name, x in total.items()
            }, terms

        gradients, terms = jax.lax.scan(accumulate, jax.tree.map(jnp.zeros_like, self._trained(weights)), pieces)
        return jax.lax.psum(gradients, copies), _joined(terms)

    def _validate(self, weights: Weights, batch: Batch, first_row: jax.Array) -> Validated:
        """The noise never changes."""
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), first_row + jnp.arange(len(batch.source)))
        model, mask = self._bind(weights, deterministic=True), batch.action_mask[:, -1]
        predicted = model.sample(batch.observation, batch.task, mask[:, 0], keys)
        return Validated(model.loss(batch, keys), predicted, batch.actions[:, -1], mask)
