"""How a stack of like layers is run. No choice here changes a result or a checkpoint."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from octojax.nn.dropout import Dropout
from octojax.schema import Remat

_KEPT = {"products": jax.checkpoint_policies.dots_with_no_batch_dims_saveable, "layers": None}


@dataclass(frozen=True)
class Stacking:
    scan: bool = False
    """Compile one layer and loop over the weights, so that only one layer's are ever gathered."""
    remat: Remat = "none"
    """What is kept for the gradient: everything, the linear layers' products, or only each layer's input."""

    def run[Carry](self, layers: Sequence[Any], apply: Callable[[Any, Carry], Carry], x: Carry) -> Carry:
        """Passes the arrays `x` through each of `layers` by `apply`, which must keep their shapes."""
        if self.remat != "none":
            apply = jax.checkpoint(apply, policy=_KEPT[self.remat], prevent_cse=not self.scan)
        if not self.scan:
            for layer in layers:
                x = apply(layer, x)
            return x
        # Only layers with the same arrays can share a loop, and LoRA may have given some of them more.
        for _, run in itertools.groupby(layers, _paths):
            x = _scan(list(run), apply, x)
        return x


class Stack(nnx.Module):
    """Like layers with dropout, each called as `layer(x, drop, *shared)`."""

    def __init__(self, layers: Sequence[nnx.Module]) -> None:
        self.layers, self.stacking = nnx.List(layers), Stacking()

    @property
    def stacked(self) -> list[nnx.Module]:
        return list(self.layers)

    def __call__(self, x: jax.Array, drop: Dropout, *shared: Any) -> jax.Array:
        def apply(layer: Any, carry: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
            return layer(carry[0], own := Dropout(drop.rate, carry[1]), *shared), own.keys

        x, drop.keys = self.stacking.run(self.stacked, apply, (x.astype(jnp.float32), drop.keys))
        return x


def stacked_paths(model: Any) -> tuple[str, ...]:
    """The path of each layer in a module's `stacked`, which lists those that it gives to `Stacking.run`."""
    modules = list(nnx.iter_graph(model))
    layers = {id(layer) for _, module in modules for layer in getattr(module, "stacked", ())}
    return tuple("".join(f"{part}/" for part in path) for path, module in modules if id(module) in layers)


def _paths(layer: Any) -> list[Any]:
    return [path for path, _ in jax.tree.leaves_with_path(layer)]


def _scan[Carry](layers: list[Any], apply: Callable[[Any, Carry], Carry], x: Carry) -> Carry:
    structure = jax.tree.structure(layers[0])
    stacked = [jnp.stack(arrays) for arrays in zip(*map(jax.tree.leaves, layers), strict=True)]
    return jax.lax.scan(lambda x, arrays: (apply(jax.tree.unflatten(structure, arrays), x), None), x, stacked)[0]
