"""A run's arrays, and their way into and out of a checkpoint. They are never gathered onto one host."""

from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh

from octojax.checkpoint.store import Checkpoint
from octojax.nn.weights import Weights


class TrainState(NamedTuple):
    step: jax.Array
    weights: Weights
    optimizer: Any
    average: Weights
    """The moving average of the weights that are trained, if there is one."""

    @property
    def policy_weights(self) -> Weights:
        return self.weights | self.average

    def items(self) -> dict[str, Weights]:
        """The policy's weights, and by path whatever else a resumed run needs."""
        rest = self._replace(weights={name: self.weights[name] for name in self.average}, average={})
        return {"weights": self.policy_weights, "training": {_name(p): x for p, x in jax.tree.leaves_with_path(rest)}}

    def restored(self, checkpoint: Checkpoint, mesh: Mesh) -> TrainState:
        """The stored values for this tree of shapes."""
        weights, rest = (checkpoint.arrays(item, mesh) for item in ("weights", "training"))
        arrays = {f"{group}/{name}": x for group in ("weights", "average") for name, x in weights.items()} | rest
        return jax.tree.map_with_path(lambda path, _: arrays[_name(path)], self)


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
