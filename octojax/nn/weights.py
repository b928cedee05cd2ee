"""A module's weights as a plain dict of arrays by path, which is how they are trained and stored."""

import itertools
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.sharding import Mesh, NamedSharding

from octojax.errors import OctojaxError
from octojax.nn import lora, quantized
from octojax.nn.products import Dense
from octojax.nn.stored import Stored
from octojax.nn.towers import Constant, Tower
from octojax.sharding.rules import weight_spec
from octojax.types import Array

Weights = dict[str, Array]
Convert = Callable[[Weights], Weights]


def tree_bytes(tree: Any) -> int:
    """Of arrays, or of their shapes."""
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def _name(path: tuple[Any, ...]) -> str:
    return "/".join(map(str, path))


def _dense_layers(module: Any) -> dict[str, Dense]:
    return {_name(path): layer for path, layer in nnx.iter_graph(module) if isinstance(layer, Dense)}


class _Keys(nnx.Rngs):
    """Gives Flax's own keys. Its counter is an array, whose every update under a trace walks the whole trace."""

    def __init__(self, key: jax.Array) -> None:
        super().__init__()
        self._next = map(partial(jax.random.fold_in, key), itertools.count()).__next__

    def params(self) -> jax.Array:
        return self._next()


class Blueprint[Module]:
    """A module's structure, worked out without allocating anything."""

    def __init__(self, build: Callable[[nnx.Rngs], Module]) -> None:
        self._build = build
        module = nnx.eval_shape(lambda: build(_Keys(jax.random.key(0))))
        self._graph, state = nnx.split(module)
        self.dense_layers = _dense_layers(module)
        self._dtypes = {f"{name}/kernel": layer.dtype for name, layer in self.dense_layers.items()}
        self._variables = list(nnx.to_flat_state(state))
        self.shapes: Weights = {_name(path): variable.get_value() for path, variable in self._variables}
        self._counted = {_name(path) for path, variable in self._variables if not isinstance(variable, Constant)}
        self.trainable = {name for name in self._counted if not name.startswith(getattr(module, "unused", ()))}
        """A module's `unused` lists the starts of weights that are in the published model and affect nothing."""
        self._towers = {
            f"{_name(path)}/".lstrip("/"): part for path, part in nnx.iter_graph(module) if isinstance(part, Tower)
        }

    @property
    def parameters(self) -> int:
        return sum(self.shapes[name].size for name in self._counted)

    @property
    def pretrained(self) -> list[str]:
        """The weights that its towers load."""
        return [
            start + name
            for start, tower in self._towers.items()
            for name in tower.loads(name.removeprefix(start) for name in self.shapes if name.startswith(start))
        ]

    @property
    def shrinkable(self) -> set[str]:
        """For a blueprint in bfloat16, what `quantized.shrink` may take. Layers that insist on float32 are left out."""
        kernels = (name for name, dtype in self._dtypes.items() if dtype == jnp.bfloat16)
        even = {name for name in kernels if self.shapes[name].shape[0] % quantized.SMALLEST_GROUP == 0}
        return even | self.shapes.keys() & quantized.TABLES

    def towers(
        self, needed: Collection[str], mesh: Mesh | None = None, *, narrow: bool = False, convert: Convert = dict
    ) -> Weights:
        """The pretrained weights of each tower that holds any of the `needed` ones.

        With a `mesh` they are laid over it by the rules, and a host reads only its own devices' parts, a weight at a
        time. They are float32, except that `narrow` gives matrices in bfloat16 where that changes no result.
        Each goes through `convert` before the next is read.
        """

        def read(name: str, tensor: Stored) -> Array:
            exact = tensor.is_bfloat16 and name.endswith(("kernel", "embedding"))
            halved = narrow and (exact or self._dtypes.get(name) == jnp.bfloat16)
            part = partial(tensor.read, dtype=jnp.bfloat16 if halved else jnp.float32)
            if mesh is None:
                return part()
            layout = NamedSharding(mesh, weight_spec(name, tensor.shape, mesh))
            return jax.make_array_from_callback(tensor.shape, layout, part).block_until_ready()

        found: dict[str, Stored] = {}
        for start, tower in self._towers.items():
            shapes = {name.removeprefix(start): x.shape for name, x in self.shapes.items() if name.startswith(start)}
            if any(start + name in needed for name in tower.loads(shapes)):
                found |= {start + name: tensor for name, tensor in tower.pretrained(shapes).items()}
        return dict(pair for name, tensor in found.items() for pair in convert({name: read(name, tensor)}).items())

    def initialize(self, key: jax.Array) -> Weights:
        state = nnx.state(self._build(_Keys(key)))
        return {_name(path): variable[...] for path, variable in nnx.to_flat_state(state)}

    def for_inference(self, weights: Weights) -> Weights:
        """The weights on a device, with each kernel rounded once and for all as its layer would round it."""
        narrow = {name: dtype for name, dtype in self._dtypes.items() if dtype != jnp.float32}
        return {name: jnp.asarray(array, narrow.get(name)) for name, array in weights.items()}

    def bind(self, weights: Mapping[str, Array]) -> Module:
        """The module with these weights, which must be exactly the ones that it has, and any LoRA adapters.

        A linear layer's kernel may be quantized.
        """
        weights, adapters = lora.split(weights)
        weights, kernels = quantized.split(weights)
        weights |= {layer + quantized.KERNEL: jax.ShapeDtypeStruct(x.shape, "f") for layer, x in kernels.items()}
        wanted, given = ({name: array.shape for name, array in w.items()} for w in (self.shapes, weights))
        if wrong := sorted({name for name, _ in wanted.items() ^ given.items()}):
            raise OctojaxError(
                f"{len(wrong)} weights do not fit the model. The first, '{wrong[0]}', should be "
                f"{wanted.get(wrong[0], 'absent')} and is {given.get(wrong[0], 'absent')}."
            )
        state = [(path, variable.replace(weights[_name(path)])) for path, variable in self._variables]
        module = nnx.merge(self._graph, nnx.from_flat_state(state))
        for name, layer in _dense_layers(module).items() if adapters or kernels else ():
            layer.adapter = nnx.data(adapters.get(name))
            if name in kernels:
                del layer.kernel
                layer.quantized = nnx.data(kernels[name])
        return module
