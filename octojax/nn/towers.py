"""Parts of a model that start from PyTorch weights on the Hub or in a folder."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from octojax.errors import OctojaxError
from octojax.nn.stored import Stored, find_weights

_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": partial(nnx.gelu, approximate=False),
    "gelu_pytorch_tanh": nnx.gelu,
    "silu": nnx.silu,
}
"""By their names in a Hub `config.json`."""


def read_weights(model: str, names: Mapping[str, str]) -> dict[str, np.ndarray]:
    """The whole of each tensor that `find_weights` finds."""
    return {name: tensor.read() for name, tensor in find_weights(model, names).items()}


class Tower(nnx.Module):
    """A new run fills it from `source`, if that names a model. After that its weights are like any others."""

    hub_names: ClassVar[Mapping[str, str]]
    """From a pattern for their names to a template for ours."""
    additions: ClassVar[tuple[str, ...]] = ()
    """Names of layers that the pretrained model lacks. Every other weight must be found."""
    omissions: tuple[str, ...] = ()
    """The starts of our names for weights that the pretrained model may have, and that this tower does without."""
    source: str | None

    def loads(self, names: Iterable[str]) -> list[str]:
        """Those of its weights that come from `source`."""
        return [name for name in names if self.source and not set(name.split("/")) & set(self.additions)]

    def find(self) -> dict[str, Stored]:
        """All that `source` holds for it, under our names."""
        return find_weights(str(self.source), self.hub_names)

    def pretrained(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Stored]:
        """Where the weights in `shapes` lie, by their paths within this tower."""
        found = {name: tensor for name, tensor in self.find().items() if not name.startswith(self.omissions)}
        wanted = {name: shapes[name] for name in self.loads(shapes)}
        for name in sorted(wanted.keys() | found.keys()):
            if (shape := found[name].shape if name in found else "absent") != wanted.get(name, "absent"):
                raise OctojaxError(
                    f"'{self.source}' does not fit this {type(self).__name__}: its {name} is {shape}, and should be "
                    f"{wanted.get(name, 'absent')}. Name other weights, or null to start from random ones."
                )
        return found


class Constant(nnx.Variable[jax.Array]):
    """Stored with the weights, never trained, and not counted among the parameters."""


class FrozenBatchNorm(nnx.Module):
    """Uses its stored statistics in training too, so that no row of a batch affects another."""

    def __init__(self, channels: int, *, learns: bool = False, epsilon: float = 1e-5) -> None:
        kind = nnx.Param if learns else Constant
        self.scale, self.bias = kind(jnp.ones(channels)), kind(jnp.zeros(channels))
        self.mean, self.variance, self.epsilon = Constant(jnp.zeros(channels)), Constant(jnp.ones(channels)), epsilon

    def __call__(self, x: jax.Array) -> jax.Array:
        """`[..., channels]` to the same shape and type."""
        scale = self.scale[...] * jax.lax.rsqrt(self.variance[...] + self.epsilon)
        return (x * scale + (self.bias[...] - self.mean[...] * scale)).astype(x.dtype)


def batch_norm_names(theirs: str, ours: str) -> dict[str, str]:
    """Entries of `Tower.hub_names` for the batch norms that `theirs` matches."""
    parts = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "variance"}
    return {rf"{theirs}\.{name}": f"{ours}/{part}" for name, part in parts.items()}


def imagenet_colours(frames: jax.Array) -> jax.Array:
    """uint8 RGB `[..., 3]` as ImageNet models expect it."""
    return (frames / 255 - _MEAN) / _DEVIATION
