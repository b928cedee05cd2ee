"""Low-rank adaptation (Hu et al., 2022), added to a model's weights from outside so that their paths stay as they are.

A layer with `LAYER/kernel` gains `LAYER/lora_down`, `LAYER/lora_up` and the constant `LAYER/lora_scale`.
"""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp

from octojax.types import Array

DOWN, UP, SCALE = "/lora_down", "/lora_up", "/lora_scale"
Factors = tuple[Array, Array]
"""`[inputs, rank]` and `[rank, outputs]`, whose product adds to a kernel."""


def adapters(
    weights: Mapping[str, Array], layers: Sequence[str], rank: int, alpha: float, key: jax.Array
) -> dict[str, Array]:
    """New weights for these layers, which change nothing until they are trained."""
    added = {}
    for layer, layer_key in zip(layers, jax.random.split(key, len(layers)), strict=True):
        inputs, outputs = weights[f"{layer}/kernel"].shape
        added[layer + DOWN] = jax.random.normal(layer_key, (inputs, rank)) * inputs**-0.5
        added[layer + UP], added[layer + SCALE] = jnp.zeros((rank, outputs)), jnp.float32(alpha / rank)
    return added


def split(weights: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, Factors]]:
    """The model's own weights, and the factors of each adapted layer."""
    layers = [name.removesuffix(DOWN) for name in weights if name.endswith(DOWN)]
    own = {name: array for name, array in weights.items() if not name.endswith((DOWN, UP, SCALE))}
    return own, {layer: (weights[layer + DOWN], weights[layer + UP] * weights[layer + SCALE]) for layer in layers}


def merge(weights: Mapping[str, Array]) -> dict[str, Array]:
    """Weights that compute the same. An adapter stays apart only if its kernel is too narrow to take it in."""
    own, factors = split(weights)
    for layer, (down, up) in factors.items():
        if (kernel := own.get(f"{layer}/kernel")) is None or kernel.dtype == jnp.bfloat16:
            own |= {layer + end: weights[layer + end] for end in (DOWN, UP, SCALE)}
        else:
            own[f"{layer}/kernel"] = kernel + jnp.matmul(down, up, precision="highest")
    return own
