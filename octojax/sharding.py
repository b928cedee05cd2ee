"""The devices, how arrays are laid over them, and what they are good at."""

import os
from typing import Literal

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

DATA_AXIS = "data"


def make_mesh() -> Mesh:
    """All devices along one data axis."""
    return jax.make_mesh((jax.device_count(),), (DATA_AXIS,), axis_types=(AxisType.Auto,))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_rows(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(DATA_AXIS))


def is_ampere_or_later() -> bool:
    """Whether the devices are NVIDIA GPUs with bfloat16 tensor cores and cuDNN's fused attention."""
    device = jax.devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) >= 8


def compute_dtype(precision: Literal["auto", "float32", "bfloat16"]) -> DTypeLike:
    """The type of matrix products. Weights, norms, softmaxes and heads stay float32."""
    if precision == "auto":
        return jnp.bfloat16 if jax.default_backend() == "tpu" or is_ampere_or_later() else jnp.float32
    return jnp.dtype(precision)


def keep_compiled_programs(folder: os.PathLike[str]) -> None:
    """Turns on JAX's persistent compilation cache, unless the user has already placed it."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", os.fspath(folder))
