"""The devices, how arrays are laid over them, and what they are good at."""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from octojax.schema import Precision

DATA_AXIS = "data"
_CPU_INFO = Path("/proc/cpuinfo")
_CPU_BFLOAT16_WIDTH = 256
"""In narrower models, rounding the inputs of a product costs a CPU more than it saves."""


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


def compute_dtype(precision: Precision, width: int) -> DTypeLike:
    """The type of a model's matrix products. Weights, norms, softmaxes and heads stay float32."""
    if precision != "auto":
        return jnp.dtype(precision)
    if jax.default_backend() == "cpu":
        gains = width >= _CPU_BFLOAT16_WIDTH and _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text()
    else:
        gains = jax.default_backend() == "tpu" or is_ampere_or_later()
    return jnp.bfloat16 if gains else jnp.float32


def keep_compiled_programs(folder: os.PathLike[str]) -> None:
    """Turns on JAX's persistent compilation cache, unless the user has already placed it."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", os.fspath(folder))
